package brock_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/brock/brock"
)

var manualUpkeep = brock.Options{MaintenanceInterval: brock.Unlimited}

// Each operation publishes -scale messages over a tenth as many keys, drawn at random, and compacts them.
func BenchmarkCompact(b *testing.B) {
	for b.Loop() {
		s := openStore(b, manualUpkeep)
		topic := must(s.ConfigureTopic(s.ctx, "t", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
		random, batch := rand.New(rand.NewPCG(1, 2)), randomMessages(100)
		peak := watchMemory(b)
		publishing := timed(func() {
			for range *scale / len(batch) {
				for i := range batch {
					batch[i].Key = fmt.Sprintf("/pages/%d", random.IntN(*scale/10))
				}
				must(topic.Publish(s.ctx, batch...))
			}
		})
		compacting := timed(func() { must(topic.Compact(s.ctx)) })
		b.ReportMetric(float64(*scale)/compacting, "compacted/s")
		b.ReportMetric(publishing/compacting, "x-publish-rate")
		b.ReportMetric(peak(), "peak-anon-MB")
		check(b, s.Close())
	}
}

// Each operation is one pass over 1,000 topics that have a backlog and nothing to trim.
func BenchmarkIdleReap(b *testing.B) {
	s := openStore(b, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
	for i := range 1000 {
		name := fmt.Sprint("t", i)
		s.subscribe(brock.SubscriptionConfig{Topic: name, Name: "s", DeadLetter: brock.DeadLetter{Drop: true}})
		fill(b, s.topic(name), 10)
	}
	s.reopen()
	b.ReportAllocs()
	for b.Loop() {
		must(s.Reap(s.ctx))
	}
}

// Each operation passes 16 times -scale messages, 2 GB by default, through a
// topic, with a subscriber one round behind and a reap after each round.
func BenchmarkSteadyDisk(b *testing.B) {
	for b.Loop() {
		s := openStore(b, manualUpkeep)
		sub, topic := s.subscribe(brock.SubscriptionConfig{Topic: "t", Name: "s"}), s.topic("t")
		round := *scale / 5
		var most, mostOver int64
		fill(b, topic, round)
		for range 79 {
			fill(b, topic, round)
			drain(b, sub, round, ignore)
			must(s.Reap(s.ctx))
			used := s.Stats().DiskBytes
			most, mostOver = max(most, used), max(mostOver, used-2*topic.Stats().RetainedBytes)
		}
		b.ReportMetric(float64(most)/1e6, "peak-disk-MB")
		b.ReportMetric(float64(mostOver)/1e6, "MB-over-twice-live")
		check(b, s.Close())
	}
}
