package disk

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Usage returns the space that the files under dir really take. Badger's are
// sparse, so their sizes say little. Files that vanish meanwhile count as nothing.
func Usage(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			bytes += FileUsage(path)
		}
		return nil
	})
	return bytes
}

// FileUsage is Usage for one file.
func FileUsage(path string) int64 {
	info, err := os.Lstat(path)
	if err != nil {
		return 0
	}
	return allocated(info)
}
