package promise_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var fixtures = flag.String("write-fixtures", "", "write a new format's fixtures to this directory, which must not exist")

func TestWriteFixtures(t *testing.T) {
	if dir := os.Getenv("BROCK_FILL"); dir != "" {
		openFilled(t.Context(), dir)
		fmt.Println("filled")
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed
	}
	if *fixtures == "" {
		t.Skip("only for a new format, with -write-fixtures")
	}
	must(0, os.Mkdir(*fixtures, 0o750))

	log := openFilled(t.Context(), t.TempDir())
	writeGzip(filepath.Join(*fixtures, "backup.gz"), func(w io.Writer) error { return log.Backup(t.Context(), w) })
	must(0, log.Close())
	pack(log.Dir(), filepath.Join(*fixtures, "closed.tar.gz"))

	dir, child := t.TempDir(), exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWriteFixtures$")
	child.Env = append(os.Environ(), "BROCK_FILL="+dir)
	must(child.StdinPipe())
	out := bufio.NewReader(must(child.StdoutPipe()))
	must(0, child.Start())
	if line := must(out.ReadString('\n')); line != "filled\n" {
		t.Fatal(line)
	}
	must(0, child.Process.Kill())
	_ = child.Wait() // it says that it was killed
	pack(dir, filepath.Join(*fixtures, "killed.tar.gz"))
}

func openFilled(ctx context.Context, dir string) *brock.Log {
	log := must(brock.Open(dir, options))
	storeLargeSnapshot(ctx, log)
	fill(ctx, log)
	return log
}

// storeLargeSnapshot has what follows stored as pieces of changes, so the fixtures have both.
func storeLargeSnapshot(ctx context.Context, log *brock.Log) {
	padding := `{"type":"fixed","size":1,"name":"padding","doc":"` + strings.Repeat("x", 100_000) + `"}`
	must(must(log.Topic(ctx, "padding")).RegisterSchema(ctx, padding))
	must(0, log.Verify(ctx)) // for its checkpoint
}

func writeGzip(path string, write func(io.Writer) error) {
	var out bytes.Buffer
	zipper := must(gzip.NewWriterLevel(&out, gzip.BestCompression))
	must(0, errors.Join(write(zipper), zipper.Close(), os.WriteFile(path, out.Bytes(), 0o600)))
}

// pack names the files and no more, so that nothing of this machine is in the archive.
func pack(dir, path string) {
	writeGzip(path, func(w io.Writer) error {
		archive, files := tar.NewWriter(w), os.DirFS(dir)
		return errors.Join(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content := must(fs.ReadFile(files, name))
			must(0, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}))
			_, err = archive.Write(content)
			return err
		}), archive.Close())
	})
}

// A fixture is the files that fill or fillFlow left in one format.
type fixture struct {
	format  int
	written string // the day
	prefix  string // of its files' names
}

var (
	format1 = fixture{format: 1, written: "2026-12-25"}
	format2 = fixture{format: 2, written: "2026-12-29"}
)

// endings are the two ways in which a fixture's store came to rest.
var endings = []string{"closed", "killed"}

func (f fixture) open(name string) io.Reader {
	return must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(fmt.Sprintf("testdata/format%d/%s%s", f.format, f.prefix, name))))))
}

func (f fixture) backup() io.Reader { return f.open("backup.gz") }

// unpacked holds a func() testkit.DirImage for each fixture and ending.
var unpacked sync.Map

// store returns the files of the store with that ending. It unpacks each only once, which takes a while.
func (f fixture) store(ending string) testkit.DirImage {
	once, _ := unpacked.LoadOrStore(fmt.Sprint(f.format, f.prefix, ending), sync.OnceValue(func() testkit.DirImage {
		return unpack(f.open(ending + ".tar.gz"))
	}))
	return once.(func() testkit.DirImage)()
}

func unpack(r io.Reader) testkit.DirImage {
	image, archive := testkit.DirImage{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return image
		}
		content := make([]byte, must(header, err).Size)
		must(io.ReadFull(archive, content))
		// Most of a killed store is zeros that Badger had reserved, and they stay holes.
		image[header.Name] = testkit.StoredFile{Data: bytes.Clone(bytes.TrimRight(content, "\x00")), Size: header.Size}
	}
}
