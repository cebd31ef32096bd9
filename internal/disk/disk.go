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
	f, err := OpenFile(path, os.O_RDWR|os.O_CREATE)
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
	f, err := OpenFile(path, flag)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// WriteFile durably creates or replaces a file's contents. Its name is not yet durable.
func WriteFile(path string, data []byte) error {
	f, err := OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func writeZeros(f *os.File, size int64) (err error) {
	zeros := make([]byte, 1<<20)
	for at := int64(0); at < size && err == nil; at += int64(len(zeros)) {
		_, err = f.WriteAt(zeros, at)
	}
	return err
}
