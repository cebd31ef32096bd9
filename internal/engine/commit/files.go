package commit

import (
	"errors"
	"time"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/store"
)

// files is what a DB has open on disk.
type files struct {
	dir      *datadir.Dir
	store    *store.Store     // anyone may read chunks, but only the storeWriter writes
	journal  *journal.Journal // used only by whoever is flushing
	segments [2]disk.File     // the journal's, which closes them

	readOnly bool
	place    *placeWatch // nil if readOnly
	// foundFormat is what the label said when a writer took the lock.
	foundFormat format.Version
}

// open may fail half way, so call close after an error too.
func (f *files) open(path string, opts Options) error {
	if opts.ReadOnly {
		return f.openReadOnly(path, opts.Keys)
	}
	if err := f.lockDir(path, opts); err != nil {
		return err
	}
	f.foundFormat = f.dir.Label().Version
	var err error
	f.store, err = store.Open(f.dir, f.place.guardSteps(opts.Hooks.StoreStep))
	if err != nil {
		return err
	}
	openSegment := disk.Open
	if opts.NoSync {
		openSegment = disk.OpenMapped // a commit is then no more than a copy
	}
	if opts.Hooks.OpenJournal != nil {
		openSegment = opts.Hooks.OpenJournal
	}
	if err := f.openJournal(openSegment); err != nil {
		return err
	}
	// Syncing a new segment does not make its name durable, and a commit needs both.
	if err := disk.SyncDir(f.dir.Path); err != nil {
		return err
	}
	return f.dir.Anchor()
}

func (f *files) lockDir(path string, opts Options) (err error) {
	openDir := datadir.Open
	if opts.MustExist {
		openDir = datadir.OpenExisting
	}
	f.dir, err = openDir(path, opts.Keys)
	if err != nil {
		return err
	}
	f.place = &placeWatch{dir: f.dir, started: time.Now()}
	probe := f.dir.Space.Probe
	if opts.Hooks.FreeSpace != nil {
		probe = opts.Hooks.FreeSpace
	}
	f.dir.Space.Probe = f.place.guardSpace(probe)
	return nil
}

func (f *files) openReadOnly(path string, keys *crypt.Keyring) (err error) {
	f.readOnly = true
	f.dir, err = datadir.OpenReadOnly(path, keys)
	if err != nil {
		return err
	}
	f.store, err = store.OpenReadOnly(f.dir)
	if err != nil {
		return err
	}
	return f.openJournal(disk.OpenReadOnly)
}

func (f *files) openJournal(openSegment func(path string) (disk.File, error)) error {
	first, err := openSegment(f.dir.JournalPath(0))
	if err != nil {
		return err
	}
	second, err := openSegment(f.dir.JournalPath(1))
	if err != nil {
		return errors.Join(err, first.Close())
	}
	f.segments = [2]disk.File{first, second}
	f.journal = journal.New(first, second, f.dir.Cipher)
	return nil
}

// close releases the directory last, so that the next Open finds no file still in use.
func (f *files) close() (err error) {
	inPlace := f.place == nil || f.place.check() == nil
	if f.journal != nil {
		if !inPlace {
			err = f.dir.PutBack(f.segments)
		}
		err = errors.Join(err, f.journal.Close())
	}
	switch {
	case f.store == nil || f.readOnly:
		// No file of Badger's is open.
	case inPlace:
		err = errors.Join(err, f.store.Close())
	default:
		err = errors.Join(err, f.store.Abandon())
	}
	if f.dir != nil {
		err = errors.Join(err, f.dir.Close())
	}
	return err
}
