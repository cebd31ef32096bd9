package throttle

import (
	"testing"
	"time"

	"github.com/brock/brock/internal/cursor"
)

func TestLateTimersCostNoTokensAndIdlenessEarnsOnlyTheBurst(t *testing.T) {
	start := time.Now()
	b := NewBucket(cursor.Rate{N: 1, Per: 200 * time.Microsecond}, start)
	takeAll := func(now time.Time) (taken int) {
		for ; b.Wait(now) == 0; taken++ {
			b.Take(now)
		}
		return taken
	}
	taken := 0
	for elapsed := time.Duration(0); elapsed <= time.Second; elapsed += time.Millisecond {
		taken += takeAll(start.Add(elapsed))
	}
	if taken != 1+5000 {
		t.Errorf("a timer that rings each millisecond got %d tokens in a second", taken)
	}
	if burst := takeAll(start.Add(2 * time.Second)); burst != 1 {
		t.Errorf("the burst after a rest is %d", burst)
	}
}
