package disk

import (
	"errors"
	"os"
	"syscall"
)

// syncData leaves out the modification time, which would cost a file-system commit per sync.
func syncData(f *os.File) error {
	for {
		err := syscall.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

// Allocate makes a file take up size bytes of the disk.
func Allocate(f *os.File, size int64) error {
	if err := syscall.Fallocate(int(f.Fd()), 0, 0, size); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return writeZeros(f, size)
}

// DataEnd returns an offset past which a sparse file of that size is one hole.
func DataEnd(f *os.File, size int64) (end int64) {
	const seekData, seekHole = 3, 4
	for end < size {
		start, err := f.Seek(end, seekData)
		if errors.Is(err, syscall.ENXIO) {
			return end
		}
		if err == nil {
			end, err = f.Seek(start, seekHole)
		}
		if err != nil {
			break
		}
	}
	return size
}
