package disk

import (
	"io/fs"
	"path/filepath"
)

// Usage returns the space that the files under dir really take. Badger's are
// sparse, so their sizes say little. Files that vanish meanwhile count as nothing.
func Usage(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += allocated(info)
			}
		}
		return nil
	})
	return bytes
}
