// Package inject lets tests put faults beneath the public API, which has no test knobs.
package inject

import (
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/store"
)

// Hooks are the places where a test can step in. Every field may be zero.
type Hooks struct {
	// OpenJournal opens a journal segment.
	OpenJournal func(path string) (disk.File, error)
	// StoreStep is called before each durable step of the store, and fails it by returning an error.
	StoreStep func(store.Step) error
	// FreeSpace measures the free bytes under the store's directory.
	FreeSpace func(dir string) (int64, error)
	// CheckpointAt is how many bytes in the journal start a checkpoint.
	CheckpointAt int
	// BypassAt is the size from which a frame may bypass the journal, even beside small publishers.
	BypassAt int
	// AlwaysFold treats the state as too large to take a snapshot of under the lock, however small it is.
	AlwaysFold bool
	// SpillKeysAt is how many dedup keys and marks gather in memory before they are stored as layers.
	SpillKeysAt int
	// SortSchedulesAt is how many scheduled messages of a topic gather before they are sorted into a run.
	SortSchedulesAt int
}

// Open is a func(dir string, opts brock.Options, hooks Hooks) (*brock.Log, error).
// The root package sets it. Its type cannot be written here, as the root package imports this one.
var Open any
