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
	whole := map[uint64][]byte{}
	var synced uint64
	cut := false
	for _, data := range segments {
		cut = cut || len(data) < HeaderSize
		for h, rest := range headers(data, from.Epoch) {
			synced = max(synced, h.synced)
			if h.number < from.Frame || h.size == 0 {
				continue
			}
			if cut = cut || int64(h.size)+HeaderSize > int64(len(rest)); int64(h.size) <= int64(len(rest)) && record.Checksum(0, rest[:h.size]) == h.sum {
				whole[h.number] = rest[:h.size]
			}
		}
	}
	next := from.Frame
	for _, number := range slices.Sorted(maps.Keys(whole)) {
		if number != next && next > synced {
			break // as in Replay: a crash caught these unsynced
		} else if number != next && lost == nil {
			lost = fmt.Errorf("journal frames %d to %d are damaged", next, number-1)
		}
		bodies, next = append(bodies, whole[number]), number+1
	}
	if lost == nil && (next <= synced || cut) {
		lost = fmt.Errorf("the journal is damaged or cut short at frame %d", next)
	}
	return bodies, lost
}
