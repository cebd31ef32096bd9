package journal

import (
	"fmt"

	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const (
	// A segment doubles when it grows, within these bounds.
	minGrowth = 64 << 10
	maxGrowth = 2 << 20
	// keepSize is the most that a segment keeps of the space that a burst made it take.
	keepSize = 20 << 20
	// zerosPerWrite sets the size of the pieces in which the kernel caches a segment. Larger ones slow small syncs, and smaller ones large writes.
	zerosPerWrite = 16 << 10
)

// A segment is one of the journal's two files.
type segment struct {
	file disk.File
	size int64
}

// prepare learns the file's size, and makes sure that it has room for a header.
func (s *segment) prepare() error {
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	s.size = size
	return s.reserve(headerSize)
}

// reserve makes the segment durably at least size bytes long.
func (s *segment) reserve(size int64) error {
	if size <= s.size {
		return nil
	}
	size += min(max(size, minGrowth), maxGrowth)
	zeros := make([]byte, zerosPerWrite)
	for s.size < size {
		written, err := s.file.WriteAt(zeros[s.size%zerosPerWrite:], s.size)
		if diagnose.IsOutOfSpace(err) {
			return fault.New(fault.ErrDiskFull, "growing a segment: %w", err)
		}
		if err != nil {
			return fmt.Errorf("growing a segment: %w", err)
		}
		s.size += int64(written)
	}
	return s.file.Sync()
}

func (s *segment) wipe() error {
	zeros := make([]byte, zerosPerWrite)
	for at := int64(0); at < s.size; at += zerosPerWrite {
		if _, err := s.file.WriteAt(zeros[:min(zerosPerWrite, s.size-at)], at); err != nil {
			return fmt.Errorf("wiping a segment of the journal: %w", err)
		}
	}
	return s.file.Sync()
}

// shrink gives back what a burst made the segment take. It must hold no frame that is needed.
func (s *segment) shrink() error {
	if s.size <= keepSize {
		return nil
	}
	if err := s.file.Truncate(keepSize); err != nil {
		return err
	}
	s.size = keepSize
	return nil
}

// read returns the whole segment. It syncs first, because what a killed process
// left in the page cache is about to be acted on, and must not vanish afterwards.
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
