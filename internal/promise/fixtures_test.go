package promise_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/brock/brock"
)

var fixtures = flag.String("write-fixtures", "", "write a new format's fixtures to this directory, which must not exist")

func TestWriteFixtures(t *testing.T) {
	if dir := os.Getenv("BROCK_FILL"); dir != "" {
		fill(t.Context(), must(brock.Open(dir, options)))
		fmt.Println("filled")
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed
	}
	if *fixtures == "" {
		t.Skip("only for a new format, with -write-fixtures")
	}
	must(0, os.Mkdir(*fixtures, 0o750))

	log := must(brock.Open(t.TempDir(), options))
	fill(t.Context(), log)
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

func unpack(r io.Reader, dir string) {
	root, archive := must(os.OpenRoot(dir)), tar.NewReader(r)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		must(0, root.MkdirAll(filepath.Dir(must(header, err).Name), 0o700))
		file := must(root.OpenFile(header.Name, os.O_CREATE|os.O_WRONLY, 0o600))
		// Most of a killed store is zeros that Badger had reserved, and they stay holes.
		must(file.Write(bytes.TrimRight(must(io.ReadAll(archive)), "\x00")))
		must(0, errors.Join(file.Truncate(header.Size), file.Close()))
	}
	must(0, root.Close())
}
