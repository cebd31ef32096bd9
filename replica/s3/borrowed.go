package s3

import (
	"bytes"
	"io/fs"
	"sync"
)

// borrowed is the body of a request, whose bytes the caller will use again.
// net/http may go on reading a body after it has returned an early response.
type borrowed struct {
	mu   sync.Mutex
	data *bytes.Reader // nil once it has been given back
}

func (b *borrowed) Read(buf []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return 0, fs.ErrClosed
	}
	return b.data.Read(buf)
}

// Seek lets a request be sent again.
func (b *borrowed) Seek(offset int64, whence int) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return 0, fs.ErrClosed
	}
	return b.data.Seek(offset, whence)
}

func (b *borrowed) giveBack() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = nil
}
