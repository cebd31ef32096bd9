package blame

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/limit"
)

const (
	fileName = "RUNNING"
	// maxFileSize has room for a million handlers. A larger file is not read.
	maxFileSize = 64 << 20
)

var errFault = errors.New("the file has been cut, or its disk is full or failing")

// readEntries returns the entries of a file that bear a seal, in order. A file that cannot be read has none.
func readEntries(path string, s seal) (entries []entry) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil
	}
	contents, _ := disk.ReadFile(path)
	for ; len(contents) >= slotSize; contents = contents[slotSize:] {
		if e, ok := s.decode(contents); ok {
			entries = appendEach(entries, e)
		}
	}
	return entries
}

// appendEach appends an entry for each message that e stands for.
func appendEach(entries []entry, e entry) []entry {
	count := 1 + min(e.following, limit.BatchMessages)
	e.following = 0
	for range count {
		entries = append(entries, e)
		e.pos.Seq++
	}
	return entries
}

// A file hands out the slots of the mapped file. It is made when the first is wanted, and holds no descriptor.
// Its methods, and those of its slots, may wait for the disk, so they are called without the engine's lock.
type file struct {
	path   string
	seal   seal
	moved  func() bool // reports whether the path now leads to another directory than the store's
	failed func(error) // is told when a slot cannot be made or written

	mu       sync.Mutex
	closed   bool
	mappings [][]byte
	unused   []byte  // the end of the last mapping
	slots    []*Slot // all that have been made
	free     []*Slot
}

// take returns n empty slots. If the file cannot grow, it makes up the number with slots that record nothing.
func (f *file) take(n int) []*Slot {
	slots, err := f.takeAvailable(n)
	if err != nil {
		f.failed(err)
	}
	for len(slots) < n {
		slots = append(slots, new(Slot))
	}
	return slots
}

func (f *file) takeAvailable(n int) (slots []*Slot, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, nil
	}
	kept := max(len(f.free)-n, 0)
	slots = slices.Clone(f.free[kept:])
	f.free = f.free[:kept]
	for len(slots) < n {
		if len(f.unused) == 0 {
			if err := f.grow(); err != nil {
				return slots, err
			}
		}
		slot := &Slot{file: f, mapped: f.unused[:slotSize]}
		f.unused = f.unused[slotSize:]
		f.slots = append(f.slots, slot)
		slots = append(slots, slot)
	}
	return slots, nil
}

func (f *file) grow() error {
	if f.moved() {
		return errors.New("the store's directory has been deleted or renamed")
	}
	flag := os.O_RDWR
	if len(f.mappings) == 0 {
		if err := f.remove(); err != nil {
			return err
		}
		flag |= os.O_CREATE | os.O_EXCL
	}
	opened, err := disk.OpenFile(f.path, flag)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }() // nothing here has to reach the disk

	// Writing the zeros claims their space, so a full disk is an error now and not a fault later.
	end := int64(len(f.mappings)) * disk.MapUnit
	if _, err := opened.WriteAt(make([]byte, disk.MapUnit), end); err != nil {
		return err
	}
	mapped, err := disk.Map(opened, end, disk.MapUnit)
	if err != nil {
		return err
	}
	f.mappings = append(f.mappings, mapped)
	f.unused = mapped
	return nil
}

func (f *file) remove() error {
	if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// close ends the mappings. A handler that has been abandoned may still have a slot, which then records nothing.
func (f *file) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	for _, slot := range f.slots {
		slot.detach()
	}
	for _, mapped := range f.mappings {
		_ = disk.Unmap(mapped) // it fails only for what is not a mapping
	}
}

// replace follows close. It leaves a file with those contents, or with none, no file.
func (f *file) replace(contents []byte) {
	if f.moved() {
		return
	}
	err := f.remove()
	if len(contents) == 0 {
		return // a file that stays behind is stale, and so harmless
	}
	if err == nil {
		err = disk.WriteFile(f.path, contents)
	}
	if err != nil {
		f.failed(err)
	}
}

// A Slot is the place of one entry in the file. The zero value records nothing.
type Slot struct {
	file *file

	mu      sync.Mutex // keeps the mapping from ending during a write
	mapped  []byte     // nil once it records nothing
	encoded [slotSize]byte
}

// write replaces the entry, or with nil empties the slot. It makes no system call.
func (s *Slot) write(e *entry) {
	s.mu.Lock()
	if s.mapped == nil {
		s.mu.Unlock()
		return
	}
	if e == nil {
		clear(s.encoded[:])
	} else {
		s.file.seal.encode(&s.encoded, e)
	}
	written := disk.WriteMapped(s.mapped, s.encoded[:])
	if !written {
		s.mapped = nil
	}
	s.mu.Unlock()
	if !written {
		s.file.failed(errFault)
	}
}

// Clear says that no handler is running in the slot, or none that is to be blamed. Call it without the lock.
func (s *Slot) Clear() { s.write(nil) }

// Free gives an empty slot back, once its worker has ended. Call it without the lock.
func (s *Slot) Free() {
	if f := s.file; f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.free = append(f.free, s)
	}
}

func (s *Slot) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mapped = nil
}
