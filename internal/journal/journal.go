// Package journal is the commit log in front of the store.
//
// It has two segment files. Frames go to one until a checkpoint begins, then to
// the other, from its start; by the next checkpoint the first is free again.
// Segments are zero-filled ahead and overwritten in place, so a sync has no
// file-system metadata to write.
package journal

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

const (
	minGrowth = 64 << 10
	maxGrowth = 2 << 20
	// keepSize is the most that a segment keeps of the space that a burst made it take.
	keepSize = 20 << 20
)

// A Mark is the place where a replay starts. The zero Mark says that the journal holds nothing.
type Mark struct {
	Epoch   uint64
	Frame   uint64
	Segment int
}

// Fields codes m.
func (m *Mark) Fields(c *record.Codec) {
	c.Uint(&m.Epoch)
	c.Uint(&m.Frame)
	record.Int(c, &m.Segment)
	c.Require(m.Segment == 0 || m.Segment == 1)
}

type segment struct {
	file disk.File
	size int64
}

// Journal is for one goroutine at a time. After an error it may only be closed,
// except that an Append which returns fault.ErrDiskFull has written nothing.
type Journal struct {
	segments [2]segment
	next     Mark
	offset   int64
	synced   uint64
	seal     [HeaderSize]byte
}

// New returns a journal that owns the two files. Replay it, then Start it.
func New(a, b disk.File) *Journal {
	return &Journal{segments: [2]segment{{file: a}, {file: b}}}
}

// Start begins a new epoch, which must be random and not zero. The returned Mark
// must be stored, with all that Replay gave, before the first Append.
func (j *Journal) Start(epoch uint64) (Mark, error) {
	for i := range j.segments {
		s := &j.segments[i]
		var err error
		if s.size, err = s.file.Size(); err != nil {
			return Mark{}, err
		}
		if err := s.reserve(HeaderSize); err != nil {
			return Mark{}, err
		}
	}
	j.next, j.offset, j.synced = Mark{Epoch: epoch, Frame: 1}, 0, 0
	return j.next, nil
}

// Append writes one frame: HeaderSize bytes for the journal to fill in, then a body that is not empty.
func (j *Journal) Append(frame []byte) error {
	s := &j.segments[j.next.Segment]
	// The file always has room for one more header, so Replay can tell a cut file from a short log.
	if err := s.reserve(j.offset + int64(len(frame)) + HeaderSize); err != nil {
		return err
	}
	body := frame[HeaderSize:]
	header{j.next.Epoch, j.next.Frame, j.synced, uint32(len(body)), record.Checksum(0, body)}.put(frame)
	if _, err := s.file.WriteAt(frame, j.offset); err != nil {
		return err
	}
	j.offset += int64(len(frame))
	j.next.Frame++
	return nil
}

// Unsynced reports whether a power cut could lose an appended frame.
func (j *Journal) Unsynced() bool { return j.synced+1 < j.next.Frame }

// Sync makes every appended frame durable.
func (j *Journal) Sync() error {
	if !j.Unsynced() {
		return nil
	}
	file := j.segments[j.next.Segment].file
	if err := file.Sync(); err != nil {
		return err
	}
	j.synced = j.next.Frame - 1

	// Damage to the last frame looks like a torn write unless something after it
	// says that it was synced. The seal does, until the next frame overwrites it.
	header{epoch: j.next.Epoch, number: j.next.Frame, synced: j.synced}.put(j.seal[:])
	_, err := file.WriteAt(j.seal[:], j.offset)
	return err
}

// Rotate syncs and moves to the other segment, all of whose frames must be in a
// stored checkpoint. It returns the Mark for a checkpoint of the frames so far.
func (j *Journal) Rotate() (Mark, error) {
	if err := j.Sync(); err != nil {
		return Mark{}, err
	}
	j.next.Segment, j.offset = 1-j.next.Segment, 0
	if s := &j.segments[j.next.Segment]; s.size > keepSize {
		if err := s.file.Truncate(keepSize); err != nil {
			return Mark{}, err
		}
		s.size = keepSize
	}
	return j.next, nil
}

// Close closes the files without syncing them.
func (j *Journal) Close() error {
	return errors.Join(j.segments[0].file.Close(), j.segments[1].file.Close())
}

// reserve makes the segment durably at least size bytes long.
func (s *segment) reserve(size int64) error {
	if size <= s.size {
		return nil
	}
	size += min(max(size, minGrowth), maxGrowth)
	// Small writes keep the kernel's cached pages small, and with them the cost of each later sync.
	zeros := make([]byte, 16<<10)
	for s.size < size {
		n, err := s.file.WriteAt(zeros[s.size%int64(len(zeros)):], s.size)
		if errors.Is(err, syscall.ENOSPC) {
			return fault.New(fault.ErrDiskFull, "growing a segment: %w", err)
		} else if err != nil {
			return fmt.Errorf("growing a segment: %w", err)
		}
		s.size += int64(n)
	}
	return s.file.Sync()
}
