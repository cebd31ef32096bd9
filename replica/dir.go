package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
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
func Dir(path string) Target { return newDetached(&directory{path: path}) }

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
	if err := cmp.Or(disk.MakeDirs(drafts), disk.MakeDirs(filepath.Dir(path))); err != nil {
		return err
	}
	d.swept.Do(func() { removeStale(drafts) })
	draft := filepath.Join(drafts, rand.Text())
	defer func() { _ = os.Remove(draft) }() // one that stays is removed once it is stale
	if err := disk.WriteFile(draft, data); err != nil {
		return err
	}
	// The caller may have stopped waiting, and changed the data while it was written.
	if err := ctx.Err(); err != nil {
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

func (d *directory) namesAfter(ctx context.Context, folder, after string) (names []string, _ error) {
	path, err := d.locate(ctx, folder)
	if err != nil {
		return nil, err
	}
	entries, err := disk.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Name() > after {
			names = append(names, entry.Name())
		}
	}
	return names, nil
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
