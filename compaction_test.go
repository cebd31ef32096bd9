package brock_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

var compactionOn = brock.Compaction{Enabled: true}

// byHand is inBubble on a store that reaps and compacts only when told to, and keeps its warnings.
func byHand(t *testing.T, test func(bubble, *store)) {
	t.Helper()
	maintainedEvery(t, brock.Unlimited, test)
}

func maintainedEvery(t *testing.T, interval time.Duration, test func(bubble, *store)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test(bubble{t}, openStore(t, brock.Options{MaintenanceInterval: interval, NoSync: true, Logger: newWarningLogger()}))
	})
}

func (s *store) configure(topic string, cfg brock.TopicConfig) *brock.Topic {
	s.tb.Helper()
	handle, err := s.ConfigureTopic(s.ctx, topic, cfg)
	check(s.tb, err)
	return handle
}

// compactedPages makes the topic "pages". A ttl of zero is the default.
func (s *store) compactedPages(ttl time.Duration) *brock.Topic {
	return s.configure("pages", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true, TombstoneTTL: ttl}})
}

// parseEvent reads "key=value@seconds". The key and the time may be left out, and the value nil is no payload.
func parseEvent(event string) (m brock.Message) {
	event, at, timed := strings.Cut(event, "@")
	key, value, _ := strings.Cut(event, "=")
	if m.Key = key; value != "nil" {
		m.Payload = append([]byte{}, value...)
	}
	if timed {
		m.EventTime = time.Unix(0, int64(must(strconv.ParseFloat(at, 64))*1e9))
	}
	return m
}

// play runs a script on a topic. A word is C for a compaction, "reap", "reopen",
// or the events of one Publish with commas between them.
func (s *store) play(topic, script string) {
	s.tb.Helper()
	for _, word := range strings.Fields(script) {
		switch word {
		case "C":
			check(s.tb, errorOf(s.topic(topic).Compact(s.ctx)))
		case "reap":
			check(s.tb, errorOf(s.Reap(s.ctx)))
		case "reopen":
			s.reopen()
		default:
			var msgs []brock.Message
			for _, event := range strings.Split(word, ",") {
				msgs = append(msgs, parseEvent(event))
			}
			check(s.tb, errorOf(s.topic(topic).Publish(s.ctx, msgs...)))
		}
	}
}

// pairsOf gives records as "a=1 b=nil".
func pairsOf(records ...brock.Record) string {
	pairs := make([]string, len(records))
	for i, r := range records {
		if pairs[i] = r.Key + "=" + string(r.Payload); r.Payload == nil {
			pairs[i] += "nil"
		}
	}
	return strings.Join(pairs, " ")
}

func (s *store) compactedRecords(topic string) []brock.Record {
	s.tb.Helper()
	return collect(s.tb, s.topic(topic).Read(s.ctx, brock.ReadOptions{Compacted: true}))
}

func (s *store) wantCompacted(topic, want string) {
	s.tb.Helper()
	wantEqual(s.tb, "compacted Read of "+topic, pairsOf(s.compactedRecords(topic)...), want)
}

func replicaConfig(topic string) brock.SubscriptionConfig {
	return brock.SubscriptionConfig{Topic: topic, Name: "replica", Start: brock.Earliest, ReadCompacted: true}
}

// consume acks what is ready, up to limit messages, and returns their pairs.
func (s *store) consume(sub *brock.Subscription, limit int) string {
	s.tb.Helper()
	var records []brock.Record
	for _, d := range s.takeReady(sub, limit) {
		records = append(records, d.Record)
		check(s.tb, sub.Ack(s.ctx, d))
	}
	return pairsOf(records...)
}

// visit attaches, consumes and detaches.
func (s *store) visit(cfg brock.SubscriptionConfig, limit int) string {
	s.tb.Helper()
	sub := s.subscribe(cfg)
	pairs := s.consume(sub, limit)
	check(s.tb, sub.Close())
	return pairs
}

func TestNewCompactedReaderGetsEachKeysWinner(t *testing.T) {
	cases := []struct{ name, script, reader, table string }{
		{"survivors keep log order", "a=1@1 b=1@1 a=2@2 C", "b=1 a=2", "a=2 b=1"},
		{"event time beats arrival", "k=new@20 k=old@10 C", "k=new", "k=new"},
		{"tie in two publishes", "k=x@5 k=y@5 C", "k=y", "k=y"},
		{"tie in one publish", "k=x@5,k=y@5 C", "k=y", "k=y"},
		{"tie across runs", "k=x@5 C k=y@5 C", "k=y", "k=y"},
		{"older tombstone loses", "k=x@20 k=nil@10 C", "k=x", "k=x"},
		{"newer tombstone wins", "k=x@10 k=nil@20 k=y@15 C", "", ""},
		{"late write past the horizon", "k=x@10 k=nil@20 C reopen k=y@5", "", ""},
		{"late write compacted", "k=x@10 k=nil@20 C reopen k=y@5 C", "", ""},
		{"newer write revives", "k=x@10 k=nil@20 C k=y@30 C", "k=y", "k=y"},
		{"loser past the horizon is delivered", "k=x@20 C k=y@10", "k=x k=y", "k=x"},
		{"loser goes at the next run", "k=x@20 C k=y@10 C", "k=x", "k=x"},
		{"empty payload is a value", "k=x@1 k=@2 C", "k=", "k="},
		{"untimed tombstone counts at publish time", "k=x@1 k=nil C", "", ""},
		{"untimed value loses to the future", "k=x@4000000000 k=y C", "k=x", "k=x"},
		{"fractions of a second count", "k=x@1.5 k=y@1.25 C", "k=x", "k=x"},
		{"times before 1970", "k=x@-1.25 k=y@-1.5 k=z@-9 C", "k=x", "k=x"},
		{"keyless stay unless nil", "=a =nil k=x@1 =a = k=y@2 C", "=a =a = k=y", "k=y"},
		{"tombstone past the horizon is delivered", "k=x@1 C k=nil@2", "k=x k=nil", ""},
		{"empty topic", "C", "", ""},
	}
	byHand(t, func(t bubble, s *store) {
		topicOf := func(i int) string { return strings.ReplaceAll(cases[i].name, " ", "-") }
		wantView := func(i int, when string) {
			topic, cfg := topicOf(i), replicaConfig(topicOf(i))
			cfg.NonDurable = true
			what := cases[i].name + when
			wantEqual(t, what+": Read", pairsOf(s.compactedRecords(topic)...), cases[i].reader)
			wantEqual(t, what+": subscription", s.visit(cfg, 100), cases[i].reader)
			table := must(s.topic(topic).Table(s.ctx))
			wantEqual(t, what+": Table", tablePairs(table), cases[i].table)
			check(t, table.Close())
		}
		for i, c := range cases {
			s.configure(topicOf(i), brock.TopicConfig{Compaction: compactionOn})
			s.play(topicOf(i), c.script)
			wantView(i, "")
		}
		for _, step := range []string{"reap", "reopen"} {
			s.play("", step)
			for i := range cases {
				wantView(i, ", after "+step)
			}
		}
	})
}

func TestSurvivorsKeepTheirIDsAndFieldsInEveryPartition(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.configure("pages", brock.TopicConfig{Partitions: 3, Compaction: compactionOn})
		for _, version := range []int64{1, 3, 2} {
			for _, key := range []string{"a", "hello", "A-1042"} {
				must(pages.Publish(s.ctx, brock.Message{
					Key: key, Payload: fmt.Append(nil, version), EventTime: time.Unix(version, 7),
					ContentType: "text/html", Properties: map[string]string{"of": key},
				}))
				time.Sleep(time.Millisecond)
			}
		}
		winners := s.recordsOf("pages")[3:6]
		wantEqual(t, "result", must(pages.Compact(s.ctx)), brock.CompactionResult{Scanned: 9, Kept: 3})
		s.play("pages", "reap reopen")
		wantEqual(t, "compacted Read", s.compactedRecords("pages"), winners)
		wantEqual(t, "plain Read", s.recordsOf("pages"), winners)
		wantEqual(t, "Peek", must(s.topic("pages").Peek(s.ctx, 10)), winners)
		wantList(t, "horizons", s.topic("pages").Stats().Horizons, 0, 6, 3)
	})
}

func TestTombstoneIsForgottenOnlyAfterItsTTL(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.compactedPages(time.Second)
		s.configure("forever", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true, TombstoneTTL: brock.Unlimited}})
		s.play("pages", "k=x@10 k=nil@20 C")
		s.play("forever", "k=x@10 k=nil@20 C")

		time.Sleep(time.Second - time.Nanosecond)
		s.play("pages", "C k=early@5")
		s.wantCompacted("pages", "")

		time.Sleep(time.Nanosecond)
		s.play("pages", "C reopen k=late@5 C")
		s.wantCompacted("pages", "k=late")
		s.play("forever", "C k=late@5 C")
		s.wantCompacted("forever", "")
	})
}

func TestReaderThatSawAValueGetsItsTombstoneHoweverFarItLags(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.compactedPages(time.Second)
		s.play("pages", "k=x@10 C")
		wantEqual(t, "first visit", s.visit(replicaConfig("pages"), 10), "k=x")
		s.play("pages", "k=y@15 k=nil@20 C reap")
		time.Sleep(2 * time.Second)
		s.play("pages", "C reap reopen C reap")
		wantEqual(t, "second visit", s.visit(replicaConfig("pages"), 10), "k=nil")

		s.play("pages", "C k=late@5 C")
		s.wantCompacted("pages", "k=late") // with everyone past it, the tombstone was forgotten
	})
}

// bulkyEvents publishes keys k0, k1 and so on, each too large to share a chunk.
func (s *store) bulkyEvents(topic string, keys int) {
	for i := range keys {
		must(s.topic(topic).Publish(s.ctx, brock.Message{Key: fmt.Sprint("k", i), Payload: make([]byte, 1<<20), EventTime: time.Unix(1, 0)}))
	}
}

func TestOpenReadOvertakenByCompactionMissesNoKeyAndNoTombstone(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(time.Second)
		s.bulkyEvents("pages", 3)
		s.play("pages", "C")
		var got []string
		for r, err := range pages.Read(s.ctx, brock.ReadOptions{Compacted: true}) {
			check(t, err)
			if got = append(got, fmt.Sprintf("%s:%d", r.Key, len(r.Payload))); len(got) == 1 {
				s.play("pages", "k0=nil@2 k2=new@2")
				time.Sleep(2 * time.Second)
				s.play("pages", "C reap C")
			}
		}
		wantList(t, "keys and sizes", got, "k0:1048576", "k1:1048576", "k0:0", "k2:3")
	})
}

func TestReaderGetsNothingThatLosesToATombstoneHiddenFromIt(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.compactedPages(0)
		s.play("pages", "k=x@10 k=nil@20 a=1@1 C")
		wantEqual(t, "survivors", s.visit(replicaConfig("pages"), 10), "a=1")
		s.play("pages", "reopen k=late@15 a=2@2 k=new@30 k=nil@40")
		wantEqual(t, "past the horizon", s.visit(replicaConfig("pages"), 10), "a=2 k=new k=nil")
	})
}

func TestPlainReaderGetsTheRetainedLogAndSurvivorsBelowIt(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.compactedPages(0)
		plain := brock.SubscriptionConfig{Topic: "pages", Name: "slow", Start: brock.Earliest}
		s.play("pages", "a=1@1 b=1@1 b=2@2 c=1@1 c=2@2 C")
		wantEqual(t, "before any trim", s.visit(plain, 3), "a=1 b=1 b=2")

		s.play("pages", "reap reopen")
		const want = "a=1 b=2 c=1 c=2"
		wantEqual(t, "Read", pairsOf(s.recordsOf("pages")...), want)
		wantEqual(t, "Retained", s.topic("pages").Stats().Retained, 4)
		wantEqual(t, "the slow subscription", s.visit(plain, 10), "c=1 c=2")
		plain.Name, plain.Mode = "new", brock.Shared
		wantEqual(t, "a new subscription", s.visit(plain, 10), want)
	})
}

func TestCompactedReadStartsAtItsPosition(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		s.play("pages", "a=1@1 b=1@1")
		time.Sleep(time.Millisecond)
		middle := time.Now()
		s.play("pages", "c=1@1 b=2@2 C reap d=1@1")
		for _, from := range []brock.Position{{Seq: 2}, {Time: middle}} {
			got := collect(t, pages.Read(s.ctx, brock.ReadOptions{From: from, Compacted: true}))
			wantEqual(t, fmt.Sprint("from ", from), pairsOf(got...), "c=1 b=2 d=1")
		}
	})
}

func TestCompactionHolesAreNeitherBacklogNorGap(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.compactedPages(0)
		s.play("pages", "a=1@1 a=2@2 b=1@1 b=nil@2 c=1@1 C reap c=2@2")
		sub := s.subscribe(replicaConfig("pages"))
		wantEqual(t, "backlog", sub.Stats().Backlog, 3)
		wantEqual(t, "delivered", s.consume(sub, 10), "a=2 c=1 c=2")
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
		wantEqual(t, "gap", sub.Stats().Gap, 0)
		s.wantWarnings()
	})
}

func TestCompactionIsRefusedWhereItDoesNotApply(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		wantError(t, errorOf(s.topic("orders").Compact(s.ctx)), brock.ErrInvalid, "orders", "Enabled")

		pages, shared := s.compactedPages(0), replicaConfig("pages")
		shared.Mode = brock.Shared
		wantError(t, errorOf(s.Subscribe(s.ctx, shared)), brock.ErrInvalid, "ReadCompacted")
		wantList(t, "subscriptions", pages.Stats().Subscriptions)

		check(t, s.DeleteTopic(s.ctx, "pages"))
		wantError(t, errorOf(pages.Compact(s.ctx)), brock.ErrNotFound, "pages")
		pages = s.compactedPages(0)
		check(t, s.Close())
		wantError(t, errorOf(pages.Compact(s.ctx)), brock.ErrClosed)
	})
}

func TestCancelledRunLeavesThePreviousView(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		s.play("pages", "a=1@1 a=2@2 C a=3@3 b=1@1")
		before := pages.Stats()
		ctx, cancel := context.WithCancel(s.ctx)
		cancel()
		wantError(t, errorOf(pages.Compact(ctx)), context.Canceled)
		wantEqual(t, "stats", pages.Stats(), before)
		s.play("pages", "reap reopen")
		s.wantCompacted("pages", "a=2 a=3 b=1")
		s.play("pages", "C")
		s.wantCompacted("pages", "a=3 b=1")
	})
}

// The cancel lands at no fixed point, so either outcome of a run is allowed.
func TestRunsRacingPublishersAndCancelsLoseNoKey(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.configure("pages", brock.TopicConfig{Partitions: 3, Compaction: compactionOn})
		var want []string
		for round := range 12 {
			ctx, cancel := context.WithCancel(s.ctx)
			done := make(chan error)
			go func() { done <- errorOf(pages.Compact(ctx)) }()
			s.play("pages", fmt.Sprintf("k%02d=new@2 k%02[1]d=old@1", round))
			want = append(want, fmt.Sprintf("k%02d=new", round))
			if round%2 == 0 {
				cancel()
			}
			if err := <-done; err != nil {
				wantError(t, err, ctx.Err())
			}
			cancel()
			s.play("pages", "reap")
		}
		s.play("pages", "reopen C")
		got := strings.Fields(pairsOf(s.compactedRecords("pages")...))
		slices.Sort(got)
		wantEqual(t, "survivors", got, want)
	})
}

func TestThresholdStartsARunInTheBackground(t *testing.T) {
	maintainedEvery(t, time.Second, func(t bubble, s *store) {
		thresholds := map[string]int64{"small": 200, "default": 0, "never": brock.Unlimited}
		for topic, threshold := range thresholds {
			s.configure(topic, brock.TopicConfig{Compaction: brock.Compaction{Enabled: true, Threshold: threshold}})
		}
		wantHorizons := func(event string, small uint64) {
			for topic := range thresholds {
				s.play(topic, event)
			}
			time.Sleep(time.Second)
			synctest.Wait()
			for topic, want := range map[string]uint64{"small": small, "default": 0, "never": 0} {
				wantList(t, "horizon of "+topic, s.topic(topic).Stats().Horizons, want)
			}
		}
		wantHorizons("k=x@2", 0)
		wantHorizons("k="+strings.Repeat("y", 200)+"@1", 2)
		s.wantCompacted("small", "k=x")
		wantHorizons("k=z@3", 2)
		s.wantWarnings()
	})
}

func TestStatsFollowCompactionAndSurviveAReopen(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		s.play("pages", "a=1@1 a=2@2 b=1@1 b=nil@2")
		raw := pages.Stats()
		if raw.UncompactedBytes == 0 || raw.UncompactedBytes != raw.RetainedBytes || !raw.LastCompaction.IsZero() {
			t.Errorf("before a run: %+v", raw)
		}
		wantEqual(t, "result", must(pages.Compact(s.ctx)), brock.CompactionResult{Scanned: 4, Kept: 1})
		s.wantReap(4, 0)

		stats := pages.Stats()
		wantList(t, "horizons", stats.Horizons, 4)
		wantEqual(t, "retained", stats.Retained, 1)
		wantEqual(t, "uncompacted", stats.UncompactedBytes, 0)
		wantEqual(t, "trimmed", stats.Trimmed, brock.Trimmed{Compacted: 4})
		if stats.RetainedBytes <= 0 || stats.RetainedBytes >= raw.RetainedBytes || !stats.LastCompaction.Equal(time.Now()) {
			t.Errorf("after a run: %+v", stats)
		}
		s.reopen()
		after := s.topic("pages").Stats()
		after.LastCompaction, stats.LastCompaction = after.LastCompaction.UTC(), stats.LastCompaction.UTC()
		wantEqual(t, "after a reopen", after, stats)
	})
}

func TestCompactionCanBeTurnedOnAfterATrim(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		cfg := brock.SubscriptionConfig{Topic: "pages", Name: "slow", Start: brock.Earliest}
		s.play("pages", "gone=1@1 a=1@1 a=2@2")
		wantEqual(t, "acked", s.visit(cfg, 1), "gone=1")
		s.wantReap(1, 0)
		s.compactedPages(0)
		s.play("pages", "reap C reap reopen")
		s.wantCompacted("pages", "a=2")
		wantEqual(t, "the rest", s.visit(cfg, 10), "a=1 a=2")
	})
}

func TestSeekToTheOldestGivesEveryLiveKey(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(time.Second)
		s.play("pages", "k=x@10 k=nil@20 C")
		s.visit(replicaConfig("pages"), 10)
		time.Sleep(time.Second)
		s.play("pages", "C k=y@5 C")
		s.wantCompacted("pages", "k=y")
		check(t, pages.Seek(s.ctx, "replica", brock.Position{}))
		wantEqual(t, "rebuilt", s.visit(replicaConfig("pages"), 10), "k=y")
	})
}

// hookContext runs a function at its nth Done call.
type hookContext struct {
	context.Context
	n    int
	hook func()
}

func (c *hookContext) Done() <-chan struct{} {
	if c.n--; c.n == 0 {
		c.hook()
	}
	return c.Context.Done()
}

func TestRunDoesNotCommitOnATopicThatBecameADeadLetterTopic(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		check(t, s.ConfigureNamespace(s.ctx, "default", brock.TopicConfig{Compaction: compactionOn}))
		s.play(billingDLQ, "k=1 k=2")
		var marked error
		ctx := &hookContext{s.ctx, 2, func() { marked = errorOf(s.Subscribe(s.ctx, billingConfig(brock.Exclusive))) }}
		_, err := s.topic(billingDLQ).Compact(ctx)
		if marked == nil && err == nil {
			t.Errorf("both succeeded: %+v %+v", s.topic(billingDLQ).Config(), s.topic(billingDLQ).Stats().Horizons)
		}
	})
}
