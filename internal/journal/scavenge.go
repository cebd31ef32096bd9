package journal

import (
	"fmt"
	"maps"
	"slices"

	"github.com/brock/brock/internal/record"
)

// Scavenge returns the body of every whole frame from the mark on, in order,
// whatever lies between them. lost says which had been synced and are not there.
func Scavenge(segments [2][]byte, from Mark) (bodies [][]byte, lost error) {
	next, _, stopped := replay(segments, from, func(body []byte) error {
		bodies = append(bodies, body)
		return nil
	})
	if stopped == nil {
		return bodies, nil
	}
	whole := map[uint64][]byte{}
	var synced uint64
	for _, data := range segments {
		for h, rest := range headers(data, from.Epoch) {
			synced = max(synced, h.synced)
			if h.number >= next && h.size > 0 && int64(h.size) <= int64(len(rest)) && record.Checksum(0, rest[:h.size]) == h.sum {
				whole[h.number] = rest[:h.size]
			}
		}
	}
	first, missing := next, uint64(0)
	for _, number := range slices.Sorted(maps.Keys(whole)) {
		if number != next && next > synced {
			break // as in Replay: a crash caught these unsynced
		}
		missing += number - next
		bodies, next = append(bodies, whole[number]), number+1
	}
	if next <= synced {
		missing += synced - next + 1
	}
	if missing == 0 { // a cut can take frames without a trace
		return bodies, stopped
	}
	return bodies, fmt.Errorf("at least %d journal frames, from frame %d on, are damaged or missing", missing, first)
}
