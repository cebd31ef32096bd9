package cursor

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/brock/brock/internal/codec"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func failedAt(at time.Time, delay time.Duration) Attempts {
	return Attempts{Count: 1, RetryAt: at.Add(delay), Delay: delay}
}

func encoded(f *Failures) []byte { return codec.Append(nil, func(c *codec.Codec) { f.Field(c, 1) }) }

func reloaded(t *testing.T, f *Failures) *Failures {
	t.Helper()
	loaded := new(Failures)
	if err := codec.Decode(encoded(f), func(c *codec.Codec) { loaded.Field(c, 1) }); err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestFailuresMatchAMap(t *testing.T) {
	const size = 1000
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		f, want := new(Failures), map[Pos]Attempts{}
		stride := 1 + seed*20
		for step := range 6000 {
			pos := Pos{random.IntN(2), stride * (1 + random.Uint64N(size))}
			switch n := random.IntN(1000); {
			case n < 700:
				a := failedAt(noon.Add(time.Duration(random.IntN(3))*time.Second), time.Duration(1+random.IntN(int(1+seed*seed*seed)))*time.Minute)
				a.Count = 1 + random.IntN(2)
				if n < 200 {
					a.Count = random.IntN(2)
					a.BatchLimit = random.IntN(3)
					a.Snoozed = a.IsZero() || random.IntN(2) == 0
					a.Age = time.Duration(random.IntN(2)) * time.Hour
				}
				f.Set(pos, a)
				want[pos] = a
			case n < 997:
				f.Set(pos, Attempts{})
				delete(want, pos)
			default:
				to := pos.Seq + stride*random.Uint64N(size/2)
				f.Forget(pos.Lane, pos.Seq, to)
				maps.DeleteFunc(want, func(p Pos, _ Attempts) bool { return p.Lane == pos.Lane && pos.Seq <= p.Seq && p.Seq <= to })
			}
			if f.Len() != len(want) || f.Get(pos) != want[pos] {
				t.Fatalf("seed %d, step %d: %d failures and %+v, want %d and %+v", seed, step, f.Len(), f.Get(pos), len(want), want[pos])
			}
			if step%2000 == 1999 {
				wantFailures(t, f, want)
				f = reloaded(t, f)
				wantFailures(t, f, want)
			}
		}
	}
}

func wantFailures(t *testing.T, f *Failures, want map[Pos]Attempts) {
	t.Helper()
	snoozes, lastSnooze := f.Snoozes(noon.Add(time.Hour))
	for _, a := range want {
		if a.Snoozed && !a.RetryAt.After(lastSnooze) {
			snoozes--
		}
	}
	if snoozes != 0 {
		t.Fatalf("the count of the snoozes that are due by %v is off by %d", lastSnooze, snoozes)
	}
	var lastDue time.Time
	for pos, a := range want {
		if got := f.Get(pos); got != a {
			t.Fatalf("%v has %+v, want %+v", pos, got, a)
		}
		if a.RetryAt.After(lastDue) {
			lastDue = a.RetryAt
		}
	}
	if got := f.LastDue(noon.Add(time.Minute)); !got.Equal(lastDue) {
		t.Fatalf("the last is due at %v, want %v", got, lastDue)
	}
}

func TestFailuresThatComeTogetherTakeAboutAByteEach(t *testing.T) {
	const count = 10_000
	var f Failures
	for seq := range uint64(count) {
		f.Set(Pos{Seq: 1 + 2*seq}, failedAt(noon.Add(time.Duration(seq)*5*time.Microsecond), time.Hour))
	}
	if size := len(encoded(&f)); size > count*3/2 {
		t.Errorf("%d failures take %d bytes", count, size)
	}
}

func TestStoredRetryIsNeverEarly(t *testing.T) {
	var f Failures
	for _, delay := range []time.Duration{1, time.Millisecond + 1, math.MaxInt64} {
		want := failedAt(noon, delay)
		f.Set(Pos{Seq: 1}, want)
		got := reloaded(t, &f).Get(Pos{Seq: 1})
		if late := got.RetryAt.Sub(want.RetryAt); late < 0 || late >= time.Millisecond || got.Delay <= 0 {
			t.Errorf("%+v came back as %+v", want, got)
		}
	}
}

func TestBackdateMovesOnlyWhatFailedInTheFuture(t *testing.T) {
	const day = 24 * time.Hour
	ahead := noon.Add(365 * day)
	cases := []struct {
		stored Attempts
		due    time.Duration
	}{
		{failedAt(ahead, time.Minute), time.Minute},
		{failedAt(noon.Add(-day), 700*day), 699 * day},
		{Attempts{Count: 1, RetryAt: ahead}, 0},
	}
	f := new(Failures)
	for i, c := range cases {
		f.Set(Pos{Seq: uint64(i + 1)}, c.stored)
	}
	if !f.FailedAfter(noon) {
		t.Error("nothing seems to have failed in the future")
	}
	f.Backdate(noon)
	f.Shift(time.Hour)
	now := noon.Add(time.Hour)
	edited := reloaded(t, f)
	edited.Set(Pos{Seq: 9}, failedAt(now, time.Second))
	for _, mended := range []*Failures{f, reloaded(t, f), edited} {
		for i, c := range cases {
			if got := mended.Get(Pos{Seq: uint64(i + 1)}).RetryAt.Sub(now); got != c.due {
				t.Errorf("%+v is due in %v, want %v", c.stored, got, c.due)
			}
		}
		if mended.FailedAfter(now) {
			t.Error("something still seems to have failed in the future")
		}
	}
}

func TestSettingTheWallClockMovesNoRetry(t *testing.T) {
	for _, step := range []time.Duration{365 * 24 * time.Hour, -365 * 24 * time.Hour} {
		clock, pos := NewClock(noon), Pos{Seq: 1}
		var f Failures
		f.Set(pos, failedAt(clock.Stored(noon), time.Hour))

		now := noon.Add(time.Minute)
		if shift := clock.Follow(now, now.Add(time.Millisecond)); shift != 0 {
			t.Errorf("a millisecond of drift shifts by %v", shift)
		}
		wall := now.Add(step)
		f.Shift(clock.Follow(now, wall))
		stored := f.Get(pos).RetryAt
		if inProcess, afterRestart := clock.Live(stored).Sub(now), stored.Sub(wall); inProcess != 59*time.Minute || afterRestart != inProcess {
			t.Errorf("after a step of %v it is due in %v, and after a restart in %v", step, inProcess, afterRestart)
		}
	}
}
