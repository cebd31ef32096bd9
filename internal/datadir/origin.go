package datadir

// A store that was restored from a replica notes where that replica ended. It may take the replica over if that has not changed.

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/brock/brock/internal/disk"
)

const (
	originFile   = "ORIGIN"
	originLayout = "replica %x segment %d\n"
)

// An Origin names the last segment that a replica had.
type Origin struct{ Replica, Segment uint64 }

// SetOrigin is for a store that is being built.
func (d *Dir) SetOrigin(o Origin) error {
	return disk.WriteFile(filepath.Join(d.Path, originFile), fmt.Appendf(nil, originLayout, o.Replica, o.Segment))
}

// Origin is zero for a store that came from no replica, or whose note of that is damaged.
func (d *Dir) Origin() (o Origin, err error) {
	text, err := readSmall(filepath.Join(d.Path, originFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Origin{}, err
	}
	if fields, _ := fmt.Sscanf(string(text), originLayout, &o.Replica, &o.Segment); fields != 2 {
		return Origin{}, nil
	}
	return o, nil
}
