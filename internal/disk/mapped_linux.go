package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// mappedBytes is how much of a file's start is mapped, however long the file is.
	mappedBytes = 16 << 20
	// largestMappedWrite is the size above which the faults of a write cost more than one system call.
	largestMappedWrite = 4 << 10
	// stretchBytes is how much is sent to the disk at a time, ahead of a sync.
	stretchBytes = 512 << 10
)

// OpenMapped is Open for a file that gets many small writes between its syncs. Those that
// overwrite it make no system call, and survive the death of the process all the same.
func OpenMapped(path string) (File, error) {
	f, err := OpenFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	plain := osFile{f}
	size, err := plain.Size()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	mapped, err := Map(f, 0, mappedBytes)
	if err != nil {
		return plain, nil // some file systems have no mappings, and only speed is lost
	}
	return &mappedFile{plain, mapped, size}, nil
}

// A mappedFile relies on Linux having one cache for mappings and writes, all of which a sync flushes.
type mappedFile struct {
	osFile
	mapped []byte
	size   int64
}

func (f *mappedFile) WriteAt(data []byte, offset int64) (int, error) {
	end := offset + int64(len(data))
	overwrites := end <= min(f.size, mappedBytes)
	// After a fault, the system call says what is wrong.
	if overwrites && len(data) <= largestMappedWrite && WriteMapped(f.mapped[offset:end], data) {
		f.sendAhead(offset, end)
		return len(data), nil
	}
	written, err := f.osFile.WriteAt(data, offset)
	if written > 0 {
		f.size = max(f.size, offset+int64(written))
	}
	return written, err
}

// sendAhead starts to write out the stretch that a write has just completed, if any, so that the next sync has little left to wait for.
func (f *mappedFile) sendAhead(offset, end int64) {
	if stretch := offset / stretchBytes; stretch < end/stretchBytes {
		// This waits for nothing, and leaves any error of the disk for the sync to report.
		_ = unix.SyncFileRange(int(f.Fd()), stretch*stretchBytes, stretchBytes, unix.SYNC_FILE_RANGE_WRITE)
	}
}

func (f *mappedFile) Truncate(size int64) error {
	f.size = min(f.size, size)
	return f.osFile.Truncate(size)
}

func (f *mappedFile) Close() error {
	f.size = 0 // so that a later write fails as on any closed file
	return errors.Join(Unmap(f.mapped), f.osFile.Close())
}
