package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const (
	// An object is written in draftFolder, and then linked into its own. Unlike a rename, a link fails if the name is taken.
	draftFolder = "drafts"
	// A draft that is older than staleDraft was left by a writer that was killed.
	staleDraft = time.Hour
)

// Dir returns the Target in a directory, which is made when it is first written to. Its file system must have hard links.
// It protects against the loss of a disk only if it is on another.
func Dir(path string) Target { return &directory{path: path} }

type directory struct {
	path  string
	swept sync.Once
}

func (d *directory) String() string { return d.path }

func (d *directory) isWithin(dir string) bool {
	path, err := filepath.Abs(d.path)
	if err == nil {
		path, err = filepath.Rel(dir, path)
	}
	return err == nil && filepath.IsLocal(path)
}

// locate refuses an empty path, which would otherwise be the working directory.
func (d *directory) locate(ctx context.Context, name string) (string, error) {
	if d.path == "" {
		return "", fault.New(fault.ErrInvalid, "the replica's directory is empty")
	}
	return filepath.Join(d.path, filepath.FromSlash(name)), ctx.Err()
}

func (d *directory) Create(ctx context.Context, name string, data []byte) error {
	path, err := d.locate(ctx, name)
	if err != nil {
		return err
	}
	drafts := filepath.Join(d.path, draftFolder)
	if err := errors.Join(makeFolder(drafts), makeFolder(filepath.Dir(path))); err != nil {
		return err
	}
	d.swept.Do(func() { removeStale(drafts) })
	draft := filepath.Join(drafts, rand.Text())
	defer func() { _ = os.Remove(draft) }() // one that stays is removed once it is stale
	if err := disk.WriteFile(draft, data); err != nil {
		return err
	}
	linked := os.Link(draft, path)
	if linked != nil && !errors.Is(linked, fs.ErrExist) {
		return linked
	}
	// A name that is taken is synced too, since it may be from a try whose sync has failed.
	if err := disk.SyncDir(filepath.Dir(path)); err != nil {
		return err
	}
	return linked
}

// makeFolder durably makes a folder and its parents, unless it exists.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, disk.DirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

// removeStale ignores errors, which only leave a draft for the next writer.
func removeStale(drafts string) {
	entries, _ := disk.ReadDir(drafts)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleDraft {
			_ = os.Remove(filepath.Join(drafts, entry.Name()))
		}
	}
}

func (d *directory) Read(ctx context.Context, name string) ([]byte, error) {
	path, err := d.locate(ctx, name)
	if err != nil {
		return nil, err
	}
	return disk.ReadFile(path)
}

func (d *directory) List(ctx context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		path, err := d.locate(ctx, folder)
		var entries []fs.DirEntry
		if err == nil {
			entries, err = disk.ReadDir(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield("", err)
			return
		}
		for _, entry := range entries {
			if entry.Name() > after && !yield(entry.Name(), nil) {
				return
			}
		}
	}
}

func (d *directory) Delete(ctx context.Context, name string) error {
	path, err := d.locate(ctx, name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
