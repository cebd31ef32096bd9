package journal

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
)

// Scavenged is what can be read of a journal that may be damaged.
type Scavenged struct {
	// Frames has the entries of each whole frame, in order.
	Frames [][]byte
	// Position is the last frame that is in Frames or is known to have been synced.
	Position uint64
	// Lost says which frames had been synced and are not there, if any.
	Lost error
}

// Scavenge finds every whole frame after the mark, whatever lies between them.
func Scavenge(segments [2][]byte, from Mark, cipher *crypt.Cipher) Scavenged {
	var s Scavenged
	replayed, stopped := replay(segments, from, cipher, func(entries []byte) error {
		s.Frames = append(s.Frames, entries)
		return nil
	})
	s.Position, s.Lost = replayed.Position, stopped
	if stopped == nil || errors.Is(stopped, codec.ErrTooNew) {
		return s
	}

	later, synced := findFrames(segments, from, cipher, replayed.Position)
	var missing uint64
	for _, number := range slices.Sorted(maps.Keys(later)) {
		gap := number - s.Position - 1
		if gap > 0 && s.Position >= synced {
			break // a crash caught the frames in the gap unsynced, so Replay would drop the rest too
		}
		missing += gap
		s.Frames = append(s.Frames, later[number])
		s.Position = number
	}
	if s.Position < synced {
		missing += synced - s.Position
		s.Position = synced
	}
	// With none missing the replay's error stands, because cutting a file can take frames without a trace.
	if missing > 0 {
		s.Lost = fmt.Errorf("at least %d journal frames, from frame %d on, are damaged or missing", missing, replayed.Position+1)
	}
	return s
}

// findFrames returns the entries of each whole frame after a position, by number,
// and the last frame that any header shows to have been synced.
func findFrames(segments [2][]byte, from Mark, cipher *crypt.Cipher, position uint64) (frames map[uint64][]byte, synced uint64) {
	frames = map[uint64][]byte{}
	for _, data := range segments {
		for h, after := range headers(data, from.Epoch) {
			synced = max(synced, h.synced)
			if h.number <= position {
				continue
			}
			body, whole := h.body(after)
			entries, err := h.entries(body, from.Format, cipher)
			if whole && err == nil {
				frames[h.number] = entries
			}
		}
	}
	return frames, synced
}
