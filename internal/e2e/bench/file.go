package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
)

// fileSystem is the limit: it appends the payloads, and syncs once for all that arrived during the last sync.
type fileSystem struct {
	file *os.File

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
	return f, err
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
		_, err := f.file.Write(f.spare)
		err = errors.Join(err, dataSync(f.file))
		f.mu.Lock()
		f.finished, f.err = f.begun, errors.Join(f.err, err)
		f.synced.Broadcast()
	}
	return f.err
}

func (*fileSystem) subscribe(context.Context, string, int) (consumer, error) {
	return nil, errors.ErrUnsupported
}

func (f *fileSystem) close() error { return f.file.Close() }
