// Package journal is the pair of write-ahead files in front of the store.
//
// The two files are its segments. Frames go to one until a checkpoint begins, and
// then to the other, from its start. By the next checkpoint the first is free again.
// Segments are filled with zeros ahead of need and overwritten in place, so a sync
// has no file-system metadata to write.
package journal

import (
	"errors"
	"sync"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/format"
)

// Journal is for one goroutine at a time. After an error it may only be closed,
// except that an Append which returns fault.ErrDiskFull has written nothing.
type Journal struct {
	segments [2]segment
	end      Mark   // follows the last frame that was appended
	offset   int64  // of end, in its segment
	synced   uint64 // the last frame that is durable
	seal     [headerSize]byte
	epochs   Epochs
	cipher   *crypt.Cipher
}

// Epochs names the frames that a journal replayed, and those that it appends.
type Epochs struct {
	Previous uint64 // 0 if the store is new, or was closed cleanly
	Current  uint64
}

// Epochs does not change after Start, so from then on any goroutine may call it.
func (j *Journal) Epochs() Epochs { return j.epochs }

// New returns a journal that owns the two files. Replay it, then Start it. cipher may be nil.
func New(a, b disk.File, cipher *crypt.Cipher) *Journal {
	return &Journal{segments: [2]segment{{file: a}, {file: b}}, cipher: cipher}
}

// Start begins a new epoch, which must be random and not zero. Its first frame will follow position.
//
// Appending overwrites the frames that Replay gave. So a checkpoint of those,
// with the returned Mark, must be stored before the first Append.
func (j *Journal) Start(epoch, position uint64) (Mark, error) {
	for i := range j.segments {
		if err := j.segments[i].prepare(); err != nil {
			return Mark{}, err
		}
	}
	j.end = Mark{Position: position, Epoch: epoch, Format: format.Current}
	j.epochs.Current = epoch
	j.offset = 0
	j.synced = position
	return j.end, nil
}

// Position returns the number of the last frame that was appended.
func (j *Journal) Position() uint64 { return j.end.Position }

// Append writes one frame: HeaderSize bytes for the journal to fill in, and then the entries.
func (j *Journal) Append(frame []byte) error {
	format.AppendEnvelope(frame[headerSize:headerSize])
	if j.cipher == nil {
		return j.write(frame)
	}
	// The caller's frame stays as it is, since it may be given again after fault.ErrDiskFull.
	sealed := sealedFrames.Get().(*[]byte)
	defer sealedFrames.Put(sealed)
	*sealed = append((*sealed)[:0], frame[:headerSize]...)
	*sealed = j.cipher.Seal(*sealed, frame[headerSize:], placeOf(j.end.Epoch, j.end.Position+1))
	return j.write(*sealed)
}

// sealedFrames holds buffers. An idle store's is collected.
var sealedFrames = sync.Pool{New: func() any { return new([]byte) }}

// write fills in the header of a frame whose body is as it is to be stored, and appends that.
func (j *Journal) write(frame []byte) error {
	s := &j.segments[j.end.Segment]
	// The file always has room for one more header. That is how Replay tells a file
	// that has been cut from one whose frames simply end.
	if err := s.reserve(j.offset + int64(len(frame)) + headerSize); err != nil {
		return err
	}
	body := frame[headerSize:]
	h := header{epoch: j.end.Epoch, number: j.end.Position + 1, synced: j.synced, size: uint32(len(body)), sum: codec.Checksum(0, body)}
	h.put(frame)
	if _, err := s.file.WriteAt(frame, j.offset); err != nil {
		return err
	}
	j.offset += int64(len(frame))
	j.end.Position++
	return nil
}

// Unsynced reports whether a power cut could lose an appended frame.
func (j *Journal) Unsynced() bool { return j.synced < j.end.Position }

// Sync makes every appended frame durable.
func (j *Journal) Sync() error {
	if !j.Unsynced() {
		return nil
	}
	file := j.segments[j.end.Segment].file
	if err := file.Sync(); err != nil {
		return err
	}
	j.synced = j.end.Position

	// Damage to the last frame looks like a torn write, unless something after it says that
	// it was synced. The seal says so, until the next frame overwrites it and says the same.
	// It is written only after the sync, since it must never reach the disk before the frames.
	seal := header{epoch: j.end.Epoch, number: j.end.Position + 1, synced: j.synced}
	seal.put(j.seal[:])
	_, err := file.WriteAt(j.seal[:], j.offset)
	return err
}

// Rotate moves to the other segment, all of whose frames must be in a stored
// checkpoint. It returns the Mark for a checkpoint of the frames so far.
func (j *Journal) Rotate() (Mark, error) {
	// A later Sync reaches only the new segment, so this is the last chance for the old one.
	if err := j.Sync(); err != nil {
		return Mark{}, err
	}
	j.end.Segment = 1 - j.end.Segment
	j.offset = 0
	if err := j.segments[j.end.Segment].shrink(); err != nil {
		return Mark{}, err
	}
	return j.end, nil
}

// AfterSkip returns the Mark for a checkpoint of the frames so far and of one more, which is not to be appended.
func (j *Journal) AfterSkip() Mark {
	mark := j.end
	mark.Position++
	mark.Segment = 1 - mark.Segment
	return mark
}

// Skip moves on to AfterSkip, once that checkpoint is stored.
func (j *Journal) Skip() error {
	j.end.Position++
	j.synced = j.end.Position
	_, err := j.Rotate()
	return err
}

// Wipe durably overwrites a segment with zeros. All its frames must be in a stored checkpoint.
// Unlike other methods, it may run beside those that write to the other segment.
func (j *Journal) Wipe(segment int) error { return j.segments[segment].wipe() }

// Close closes the files without syncing them.
func (j *Journal) Close() error {
	return errors.Join(j.segments[0].file.Close(), j.segments[1].file.Close())
}
