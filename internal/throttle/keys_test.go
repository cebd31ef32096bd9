package throttle

import (
	"testing"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/limit"
)

func TestKeysAreForgottenOnlyWhenFullOrCrowdedOut(t *testing.T) {
	now := time.Now()
	k := NewKeyBuckets(cursor.Rate{N: 1, Per: time.Hour}, now)
	const waiting, quiet = 1, 2
	k.Take(waiting, now)
	k.Take(quiet, now)
	for i := range uint64(3 * limit.RatedKeys) {
		k.Take(10+i, now)
		if i%(limit.RatedKeys/2) == 0 && k.Wait(waiting, now) != time.Hour {
			t.Fatalf("a key that is waiting was forgotten after %d others", i)
		}
		if i == limit.RatedKeys-1 && k.fullAt(quiet) == 0 {
			t.Fatal("a key was forgotten before the limit")
		}
	}
	if held := len(k.young) + len(k.old); held > 2*limit.RatedKeys {
		t.Errorf("%d keys are held", held)
	}
	k.Take(waiting, now.Add(time.Hour))
	k.Take(waiting, now.Add(2*time.Hour))
	if held := len(k.young) + len(k.old); held != 2 {
		t.Errorf("%d buckets are held, though all but one are full", held)
	}
}
