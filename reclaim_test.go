package brock_test

import (
	"fmt"
	"testing"

	"github.com/brock/brock"
)

// Each way of freeing messages gets 140 MB to free, of which little more than the
// value log being written and the journal may stay.
func TestReapGivesDiskBack(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
	s.publish("bystander", "kept")
	payload := make([]byte, 1e6)
	for _, c := range []struct {
		name   string
		config brock.TopicConfig
		free   func(*brock.Topic)
	}{
		{"trimmed", brock.TopicConfig{}, func(topic *brock.Topic) {
			s.subscribe(brock.SubscriptionConfig{Topic: topic.Name(), Name: "from-latest"})
		}},
		{"deleted", brock.TopicConfig{}, func(topic *brock.Topic) { check(t, s.DeleteTopic(s.ctx, topic.Name())) }},
		{"old-survivors", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}, func(topic *brock.Topic) {
			must(topic.Compact(s.ctx))
			must(s.Reap(s.ctx))
			for i := range 140 {
				must(topic.Publish(s.ctx, brock.Message{Key: fmt.Sprint(i), Payload: []byte("small")}))
			}
			must(topic.Compact(s.ctx))
		}},
	} {
		topic := must(s.ConfigureTopic(s.ctx, c.name, c.config))
		for i := range 140 {
			must(topic.Publish(s.ctx, brock.Message{Key: fmt.Sprint(i), Payload: payload}))
		}
		before := s.Stats().DiskBytes
		c.free(topic)
		must(s.Reap(s.ctx))
		if after := s.Stats().DiskBytes; before < 140e6 || after > 100e6 {
			t.Errorf("%s: disk use went from %d to %d", c.name, before, after)
		}
	}
	s.reopen()
	wantList(t, "the other topic", payloadsOf(s.recordsOf("bystander")), "kept")
	wantEqual(t, "survivors", len(s.recordsOf("old-survivors")), 140)
}
