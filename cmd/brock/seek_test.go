package main

import (
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func TestSeekSaysWhereItReallyEnds(t *testing.T) {
	u := newUser(t)
	u.inStore(func(log *brock.Log) {
		for topic, partitions := range map[string]int{"one": 1, "two": 2} {
			created := get(log.ConfigureTopic(t.Context(), topic, brock.TopicConfig{Partitions: partitions}))
			must(get(log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: topic, Name: "s"})).Close())
			get(created.Publish(t.Context(), make([]brock.Message, 3)...))
		}
	})
	moves := func(place, flags string) {
		t.Helper()
		u.prints(`moved subscription "s" to `+place, "subscription seek -s s -y "+flags)
	}
	moves("sequence 4 (the next to be published)", "-t one --seq 500")
	moves("sequence 4 (the next to be published, since no message is that late)", "-t one --time 2999-01-01")
	moves("sequence 0:3 (the next to be published), 1:2 (the next to be published)", "-t two --seq 500")
	moves("sequence 3", "-t one --seq 3")
	u.ok("reap")
	moves("sequence 3 (the next that is retained)", "-t one --seq 1")
	moves("sequence 3 (the oldest that is retained)", "-t one --earliest")
	moves("sequence 3 (the first that is retained from that time on)", "-t one --time 2001-01-01")
	moves("sequence 1:2 (the next to be published)", "-t two --earliest --partition 1")
	u.fails("to sequence 4 (the next to be published); give --yes", "subscription seek -s s -t one --seq 500")
	if places := decoded[api.Sought](u, "subscription seek -s s -y -t one --seq 1").Places; len(places) != 1 || places[0].Seq != 3 {
		t.Fatalf("the places are %+v", places)
	}
}
