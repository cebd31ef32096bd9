package testkit

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
)

// ErrOutage is what a test's target fails with.
var ErrOutage = errors.New("the target is down")

// A MemoryTarget is a replica.Target whose uploads a test can step into.
type MemoryTarget struct {
	mu      sync.Mutex
	objects map[string][]byte
	around  Upload
	creates int
}

// An Upload takes the place of each Create. It may call store any number of times, also after it has returned.
type Upload func(ctx context.Context, name string, store func() error) error

// NewMemoryTarget returns an empty one that works.
func NewMemoryTarget() *MemoryTarget { return &MemoryTarget{objects: map[string][]byte{}} }

// Down is an Upload that always fails.
func Down(context.Context, string, func() error) error { return ErrOutage }

// SetUpload takes effect from the next Create on. With nil, the target works.
func (m *MemoryTarget) SetUpload(around Upload) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.around = around
}

// Create is part of replica.Target.
func (m *MemoryTarget) Create(ctx context.Context, name string, data []byte) error {
	data = bytes.Clone(data)
	store := func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if _, exists := m.objects[name]; exists {
			return fs.ErrExist
		}
		m.objects[name] = data
		return nil
	}
	m.mu.Lock()
	m.creates++
	around := m.around
	m.mu.Unlock()
	if around == nil {
		return store()
	}
	return around(ctx, name, store)
}

// Read is part of replica.Target.
func (m *MemoryTarget) Read(_ context.Context, name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, exists := m.objects[name]
	if !exists {
		return nil, fs.ErrNotExist
	}
	return bytes.Clone(data), nil
}

// List is part of replica.Target.
func (m *MemoryTarget) List(_ context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, name := range m.Names(folder + "/") {
			if base := name[len(folder)+1:]; base > after && !yield(base, nil) {
				return
			}
		}
	}
}

// Delete is part of replica.Target.
func (m *MemoryTarget) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

func (m *MemoryTarget) String() string { return "the target in memory" }

// Names returns the sorted names that start with a prefix.
func (m *MemoryTarget) Names(prefix string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// Creates counts the calls of Create.
func (m *MemoryTarget) Creates() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.creates
}

// Clone returns a target that works, with the objects that m has now.
func (m *MemoryTarget) Clone() *MemoryTarget {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &MemoryTarget{objects: maps.Clone(m.objects)}
}
