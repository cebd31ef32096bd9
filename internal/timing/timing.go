// Package timing sums up durations in a fixed amount of memory. It is pure.
package timing

import "time"

// bounds run from a fast disk's sync to a slow handler.
var bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute,
}

// A Histogram counts durations by their size. The zero value has none.
type Histogram struct {
	Count int64
	Sum   time.Duration

	// within counts, for each bound, the durations between the bound before and that one.
	within [len(bounds)]int64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	h.Count++
	h.Sum += d
	for i := range bounds {
		if d <= bounds[i] {
			h.within[i]++
			return
		}
	}
}

// Absorb adds the durations of another histogram, and empties that.
func (h *Histogram) Absorb(other *Histogram) {
	if other.Count == 0 {
		return
	}
	h.Count += other.Count
	h.Sum += other.Sum
	for i := range h.within {
		h.within[i] += other.within[i]
	}
	*other = Histogram{}
}

// Bucket counts the durations up to a bound.
type Bucket struct {
	AtMost time.Duration
	Count  int64
}

// Buckets returns running totals, in order of their bounds.
func (h *Histogram) Buckets() []Bucket {
	buckets := make([]Bucket, len(bounds))
	var total int64
	for i, bound := range bounds {
		total += h.within[i]
		buckets[i] = Bucket{bound, total}
	}
	return buckets
}
