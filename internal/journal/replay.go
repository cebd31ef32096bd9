package journal

import (
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

// Replay passes the body of each frame from the mark on to apply, in order.
//
// It stops at the first frame that is missing or damaged. If a later frame shows
// that this one had been synced, the error is fault.ErrCorrupt. Otherwise a crash
// caught it unsynced, and dropped counts the unsynced frames that left a trace.
func (j *Journal) Replay(from Mark, apply func(body []byte) error) (dropped uint64, err error) {
	if from.Epoch == 0 {
		return 0, nil
	}
	var segments [2][]byte
	for i := range segments {
		if segments[i], err = j.segments[i].read(); err != nil {
			return 0, err
		}
	}
	_, dropped, err = replay(segments, from, apply)
	return dropped, err
}

// replay also returns the first frame that it did not apply.
func replay(segments [2][]byte, from Mark, apply func(body []byte) error) (next, dropped uint64, err error) {
	next = from.Frame
	var rests [2][]byte
	for i, index := range [2]int{from.Segment, 1 - from.Segment} {
		data := segments[index]
		for {
			h, ok := parseHeader(data, from.Epoch)
			ok = ok && h.number == next && h.size > 0
			if len(data) < HeaderSize || ok && int64(h.size) > int64(len(data)-HeaderSize) {
				return next, 0, fault.New(fault.ErrCorrupt, "journal segment %d is missing or cut short at frame %d", index, next)
			}
			if !ok || record.Checksum(0, data[HeaderSize:][:h.size]) != h.sum {
				break
			}
			if err := apply(data[HeaderSize:][:h.size]); err != nil {
				return next, 0, fault.New(fault.ErrCorrupt, "journal frame %d: %w", next, err)
			}
			data = data[HeaderSize:][h.size:]
			next++
		}
		rests[i] = data
	}
	dropped, err = checkRest(rests, from.Epoch, next)
	return next, dropped, err
}

// checkRest looks through the bytes that replay did not reach for frames numbered next or later.
func checkRest(rests [2][]byte, epoch, next uint64) (dropped uint64, err error) {
	for _, rest := range rests {
		for h := range headers(rest, epoch) {
			if h.synced >= next {
				return 0, fault.New(fault.ErrCorrupt, "journal frame %d was synced and is now damaged", next)
			}
			if h.number >= next && h.size > 0 {
				dropped = max(dropped, h.number-next+1)
			}
		}
	}
	return dropped, nil
}

// read returns the whole segment. It syncs first: what a killed process left in
// the page cache is about to be acted on, so it must not vanish afterwards.
func (s *segment) read() ([]byte, error) {
	if err := s.file.Sync(); err != nil {
		return nil, err
	}
	size, err := s.file.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	_, err = s.file.ReadAt(data, 0)
	return data, err
}
