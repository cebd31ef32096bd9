package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
)

const (
	fileSize = 64 << 20
	// zerosPerWrite sets the size of the pieces in which the kernel caches the file. Larger ones slow small syncs, and smaller ones large writes.
	zerosPerWrite = 16 << 10
)

// fileSystem is the limit. It overwrites a file that has all its blocks, round and
// round, so that a sync has nothing else to write. It syncs once for all that arrived during the last sync.
type fileSystem struct {
	file   *os.File
	offset int64

	mu              sync.Mutex
	synced          sync.Cond
	waiting, spare  []byte
	begun, finished int // syncs
	err             error
}

func openFile(_ context.Context, dir string) (system, error) {
	file, err := os.Create(filepath.Join(dir, "log"))
	f := &fileSystem{file: file}
	f.synced.L = &f.mu
	zeros := make([]byte, zerosPerWrite)
	for size := 0; size < fileSize && err == nil; size += len(zeros) {
		_, err = file.Write(zeros)
	}
	return f, errors.Join(err, file.Sync())
}

func (f *fileSystem) publish(_ context.Context, payloads [][]byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, payload := range payloads {
		f.waiting = append(f.waiting, payload...)
	}
	for mine := f.begun + 1; f.finished < mine; {
		if f.begun > f.finished {
			f.synced.Wait()
			continue
		}
		f.begun++
		f.waiting, f.spare = f.spare[:0], f.waiting
		f.mu.Unlock()
		err := f.overwrite(f.spare)
		f.mu.Lock()
		f.finished, f.err = f.begun, errors.Join(f.err, err)
		f.synced.Broadcast()
	}
	return f.err
}

func (f *fileSystem) overwrite(data []byte) error {
	if f.offset+int64(len(data)) > fileSize {
		f.offset = 0
	}
	_, err := f.file.WriteAt(data, f.offset)
	f.offset += int64(len(data))
	return errors.Join(err, dataSync(f.file))
}

func (*fileSystem) subscribe(context.Context, string, consumption) (consumer, error) {
	return nil, errors.ErrUnsupported
}

func (f *fileSystem) close() error { return f.file.Close() }
