package datadir

// A copy of a directory has the store's identity, and may reach the same positions by other commits. So a store
// notes each of its replica's writers, and the position at which the process that ran it ended. A
// replica that has a later commit of that writer, or a writer that is not noted, has been fed by another copy.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/brock/brock/internal/disk"
)

const (
	tenureFile   = "WRITERS"
	tenureLayout = "%016x %016x\n"
	// maxTenures keeps the file within a sector. It is overwritten in place, which a full disk allows.
	maxTenures = 14
	// stillOpen is the end of a tenure that began since Open.
	stillOpen = math.MaxUint64
)

type tenure struct{ writer, end uint64 }

// readTenures leaves out damaged lines, for which a replica then refuses the store.
func (d *Dir) readTenures() (tenures []tenure, err error) {
	text, err := readSmall(filepath.Join(d.Path, tenureFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var t tenure
		if _, err := fmt.Sscanf(string(line), tenureLayout, &t.writer, &t.end); err == nil {
			tenures = append(tenures, t)
		}
	}
	return tenures, nil
}

func (d *Dir) writeTenures(tenures []tenure) error {
	var text []byte
	for _, t := range tenures {
		text = fmt.Appendf(text, tenureLayout, t.writer, t.end)
	}
	f, err := os.OpenFile(filepath.Join(d.Path, tenureFile), os.O_WRONLY|os.O_CREATE, disk.FileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Truncate(int64(len(text))), f.Sync(), f.Close(), disk.SyncDir(d.Path))
}

// BeginTenure notes a writer, before its first upload. The one that it is to follow stays noted.
func (d *Dir) BeginTenure(writer, predecessor uint64) error {
	tenures, err := d.readTenures()
	if err != nil {
		return err
	}
	if len(tenures) >= maxTenures {
		oldest := max(slices.IndexFunc(tenures, func(t tenure) bool { return t.writer != predecessor }), 0)
		tenures = slices.Delete(tenures, oldest, oldest+1)
	}
	return d.writeTenures(append(tenures, tenure{writer, stillOpen}))
}

// EndTenures is for Open, with the position that it has recovered. It must come before any commit.
func (d *Dir) EndTenures(position uint64) error {
	tenures, err := d.readTenures()
	if !slices.ContainsFunc(tenures, func(t tenure) bool { return t.end == stillOpen }) {
		return err
	}
	for i := range tenures {
		if tenures[i].end == stillOpen {
			tenures[i].end = position
		}
	}
	return d.writeTenures(tenures)
}

// HasCommitted reports whether a position that a writer has uploaded is in this directory's own history.
func (d *Dir) HasCommitted(writer, position uint64) (bool, error) {
	tenures, err := d.readTenures()
	return slices.ContainsFunc(tenures, func(t tenure) bool { return t.writer == writer && position <= t.end }), err
}
