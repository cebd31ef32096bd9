package disk_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/brock/brock/internal/disk"
)

func TestAMappedFileTakesWritesAsAPlainOneDoes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	f, err := disk.OpenMapped(path)
	if err != nil {
		t.Fatal(err)
	}
	write := func(text string, offset int64) {
		t.Helper()
		if _, err := f.WriteAt([]byte(text), offset); err != nil {
			t.Fatal(err)
		}
		if stored, err := os.ReadFile(path); err != nil || !bytes.HasPrefix(stored[min(int(offset), len(stored)):], []byte(text)) {
			t.Errorf("the file lacks %q at %d: %v", text, offset, err)
		}
	}
	write("past the end", 1<<20)
	write("over a hole", 100)
	write("across a stretch", 512<<10-5)
	if err := f.Truncate(200); err != nil {
		t.Fatal(err)
	}
	write("past the new end", 300)

	// Touching a mapping where its file has been cut raises a signal that would end the process.
	write("further on", 64<<10)
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	write("after a cut", 32<<10)

	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := f.WriteAt([]byte("late"), 0); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a write after Close gave %v", err)
	}
}
