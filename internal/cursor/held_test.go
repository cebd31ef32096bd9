package cursor

import (
	"slices"
	"testing"
	"time"

	"github.com/brock/brock/internal/limit"
)

// A bench is a cursor with one consumer, and the failures that it reads.
type bench struct {
	*Cursor
	stored Failures
	taker  Taker
}

func newBench(mode Mode, lockKeys bool) *bench {
	b := new(bench)
	b.Cursor = New(Config{Mode: mode, LockKeys: lockKeys, Failures: &b.stored, Clock: new(NewClock(noon))})
	b.taker = Taker{Consumer: b.Join()}
	b.Advance(noon)
	return b
}

// offerAndFail offers a message at noon, and fails it if it is ready.
func (b *bench) offerAndFail(seq, key uint64, delay time.Duration) {
	b.Offer(Pos{Seq: seq}, Route{Key: key})
	if next, ready := b.Next(b.taker); ready {
		l := new(Lease)
		b.Take(l, next.Pos, b.taker, noon)
		b.stored.Set(next.Pos, failedAt(noon, delay))
		b.Fail(l, 1, noon.Add(delay), noon)
	}
}

// ackReady acks all that is ready at a time, and returns the sequences.
func (b *bench) ackReady(now time.Time) (seqs []uint64) {
	b.Advance(now)
	for next, ready := b.Next(b.taker); ready; next, ready = b.Next(b.taker) {
		b.Take(new(Lease), next.Pos, b.taker, now)
		b.stored.Set(next.Pos, Attempts{})
		b.Ack(next.Pos)
		seqs = append(seqs, next.Pos.Seq)
	}
	return seqs
}

func TestMessagesThatWaitAreNotItems(t *testing.T) {
	for name, c := range map[string]struct {
		bench *bench
		key   uint64
		items int
	}{
		"Shared":                {newBench(Shared, false), 1, 0},
		"Shared with key locks": {newBench(Shared, true), 1, 0},
		"KeyShared with no key": {newBench(KeyShared, false), 0, 0},
		"KeyShared":             {newBench(KeyShared, false), 1, 1},
	} {
		for seq := range uint64(2000) {
			c.bench.offerAndFail(1+seq, c.key, time.Hour)
		}
		if got := c.bench.items.len; got != c.items {
			t.Errorf("%s has %d items, want %d", name, got, c.items)
		}
	}
}

func TestCursorIsFullAtTheLimitOfStuckKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short: it offers 200,000 keys")
	}
	b := newBench(KeyShared, false)
	for seq := uint64(1); seq <= limit.BusyKeys; seq++ {
		if !b.Wants(0, b.taker) {
			t.Fatalf("it is full before key %d", seq)
		}
		b.offerAndFail(seq, seq, time.Hour)
	}
	if b.Wants(0, b.taker) {
		t.Error("it wants more")
	}
	b.Ack(Pos{Seq: 1})
	if !b.Wants(0, b.taker) {
		t.Error("an ack made no room")
	}
}

func TestRetriesGatherAfterAReadAndComeInTheOrderOfTheLog(t *testing.T) {
	const count = 1000
	for _, mode := range []Mode{Shared, KeyShared} {
		b := newBench(mode, false)
		for seq := uint64(1); seq <= count; seq++ {
			b.offerAndFail(seq, seq, time.Second+time.Duration(seq*7%100)*time.Millisecond)
		}
		start := noon.Add(time.Second)
		b.NoteRetryRead(start, start.Add(100*time.Millisecond))
		gathered := start.Add(timePerRetryRead * 100 * time.Millisecond)
		if early := b.ackReady(gathered.Add(-1)); len(early) > 0 || !b.Alarm().Equal(gathered) {
			t.Errorf("mode %d: %d came before they had gathered, and the alarm is for %v", mode, len(early), b.Alarm())
		}
		if seqs := b.ackReady(gathered); len(seqs) != count || !slices.IsSorted(seqs) {
			t.Errorf("mode %d: got %v", mode, seqs)
		}
	}
}
