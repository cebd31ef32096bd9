package cursor

import (
	"math"
	"testing"
	"time"
)

func TestBackoffNeverOverflows(t *testing.T) {
	for _, c := range []struct {
		retry   Retry
		attempt int
		want    time.Duration
	}{
		{Retry{MaxAttempts: -1}, 7, 32 * time.Second},
		{Retry{MaxAttempts: -1}, 8, time.Minute},
		{Retry{MaxAttempts: -1}, math.MaxInt32, time.Minute},
		{Retry{MaxAttempts: -1, MaxBackoff: -1}, 100, math.MaxInt64},
		{Retry{Backoff: time.Hour}, 2, time.Hour},
		{Retry{MaxBackoff: time.Millisecond}, 1, time.Millisecond},
	} {
		if got, again := c.retry.Next(c.attempt, Advice{}); got != c.want || !again {
			t.Errorf("%+v after attempt %d: %v %v, want %v", c.retry, c.attempt, got, again, c.want)
		}
	}
}
