// Package disk holds the file operations that differ between systems.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
)

// Stores are private to their owner.
const (
	FileMode fs.FileMode = 0o600
	DirMode  fs.FileMode = 0o700
)

// File is what brock needs of a file that it writes in place. Tests supply one
// that fails or loses power.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync returns once the contents and the size would survive a power cut.
	Sync() error
	Size() (int64, error)
	Truncate(size int64) error
}

// Open opens a file for reading and writing, and creates it if need be.
func Open(path string) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, FileMode)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

type osFile struct{ *os.File }

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// SyncFile flushes the file at path, whoever wrote it.
func SyncFile(path string) error { return syncPath(path, os.O_RDWR) }

// SyncDir makes a directory's entries durable. Windows has no such call and needs none.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return syncPath(path, os.O_RDONLY)
}

func syncPath(path string, flag int) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
