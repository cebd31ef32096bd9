package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeDirs is os.MkdirAll that also makes each new entry durable.
func MakeDirs(path string) error {
	parent := filepath.Dir(path)
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := MakeDirs(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, DirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}
