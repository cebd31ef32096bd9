package journal

import (
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
)

// Replayed says how far a replay came.
type Replayed struct {
	// Position is the last frame that was applied, or the mark's own position if there was none.
	Position uint64
	// Dropped counts the later frames that a crash caught unsynced, as far as they left a trace.
	Dropped uint64
}

// Replay passes the entries of each frame after the mark to apply, in order.
//
// It stops at the first frame that is missing or damaged. If a later header shows that
// this frame had been synced, the error is fault.ErrCorrupt. Otherwise a crash caught
// it unsynced, so it was never promised, and it is dropped with all that follows.
func (j *Journal) Replay(from Mark, apply func(entries []byte) error) (Replayed, error) {
	j.epochs.Previous = from.Epoch
	if from.IsClosed() {
		return Replayed{Position: from.Position}, nil
	}
	var segments [2][]byte
	for i := range segments {
		data, err := j.segments[i].read()
		if err != nil {
			return Replayed{}, err
		}
		segments[i] = data
	}
	return replay(segments, from, j.cipher, apply)
}

// replay gives the Position that it came to even with an error.
func replay(segments [2][]byte, from Mark, cipher *crypt.Cipher, apply func(entries []byte) error) (Replayed, error) {
	r := replayer{from: from, cipher: cipher, apply: apply, position: from.Position}
	// The frames go on in the other segment if a later checkpoint began and was not stored.
	var unread [2][]byte
	for _, index := range [2]int{from.Segment, 1 - from.Segment} {
		rest, err := r.applySegment(index, segments[index])
		if err != nil {
			return Replayed{Position: r.position}, err
		}
		unread[index] = rest
	}
	dropped, err := r.checkUnread(unread)
	return Replayed{Position: r.position, Dropped: dropped}, err
}

type replayer struct {
	from     Mark
	cipher   *crypt.Cipher
	apply    func(entries []byte) error
	position uint64
}

// applySegment applies frames for as long as each is whole and has the next number. It returns the bytes after them.
func (r *replayer) applySegment(index int, data []byte) ([]byte, error) {
	for {
		next := r.position + 1
		h, whole := parseHeader(data, r.from.Epoch)
		isNext := whole && h.number == next
		if len(data) < headerSize || isNext && !h.fits(data[headerSize:]) {
			return nil, fault.New(fault.ErrCorrupt, "journal segment %d is missing or cut short at frame %d", index, next)
		}
		if !isNext {
			return data, nil
		}
		body, whole := h.body(data[headerSize:])
		if !whole {
			return data, nil
		}
		entries, err := h.entries(body, r.from.Format, r.cipher)
		if err == nil {
			err = r.apply(entries)
		}
		if err != nil {
			return nil, fault.New(diagnose.Blame(err), "journal frame %d: %w", next, err)
		}
		data = data[headerSize+len(body):]
		r.position = next
	}
}

// checkUnread searches the bytes that the replay did not reach for the headers of later frames.
func (r *replayer) checkUnread(unread [2][]byte) (dropped uint64, err error) {
	for _, data := range unread {
		for h := range headers(data, r.from.Epoch) {
			if h.synced > r.position {
				return 0, fault.New(fault.ErrCorrupt, "journal frame %d was synced and is now damaged", r.position+1)
			}
			if h.number > r.position && !h.isSeal() {
				dropped = max(dropped, h.number-r.position)
			}
		}
	}
	return dropped, nil
}
