package testkit

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
)

// A LogBook keeps what is logged, from any goroutine. The zero value is empty.
type LogBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Write adds a line.
func (b *LogBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

// Logger returns a logger that writes to the book.
func (b *LogBook) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

// Count returns how often a phrase has been logged.
func (b *LogBook) Count(phrase string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), phrase)
}
