package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	a, err := disk.Open(filepath.Join(dir, "0"))
	check(t, err)
	b, err := disk.Open(filepath.Join(dir, "1"))
	check(t, err)
	j := New(a, b, nil)
	t.Cleanup(func() { check(t, j.Close()) })
	return j
}

// startPosition stands for the frames of earlier Opens.
const startPosition = 1000

func TestReplay(t *testing.T) {
	flip := func(text string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.Replace(b, []byte(text), bytes.ToUpper([]byte(text)), 1) }
	}
	cutAfter := func(text string) func([]byte) []byte {
		return func(b []byte) []byte { return b[:bytes.Index(b, []byte(text))+len(text)] }
	}
	for _, c := range []struct {
		name    string
		script  string              // a word is a frame; "." syncs, "|" rotates, and "#" marks where replay starts
		damage  func([]byte) []byte // to segment 0
		want    string              // "corrupt", or the frames replayed
		dropped uint64
	}{
		{name: "across segments", script: "one . two | three .", want: "one two three"},
		{name: "old frames in a reused segment", script: "one two three | four | # six .", want: "six"},
		{name: "a torn last frame", script: "one . two", damage: flip("two"), want: "one", dropped: 1},
		{name: "a hole among unsynced frames", script: "one . two three", damage: flip("two"), want: "one", dropped: 2},
		{name: "damage before a synced frame", script: "one . two . three .", damage: flip("two"), want: "corrupt"},
		{name: "damage to the last synced frame", script: "one . two .", damage: flip("two"), want: "corrupt"},
		{name: "damage before a rotation", script: "one two | three", damage: flip("two"), want: "corrupt"},
		{name: "cut between frames", script: "one . two .", damage: cutAfter("one"), want: "corrupt"},
		{name: "cut within a frame", script: "one . two .", damage: cutAfter("tw"), want: "corrupt"},
		{name: "emptied", script: "one .", damage: func([]byte) []byte { return nil }, want: "corrupt"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			j := open(t, dir)
			from, err := j.Start(0xfeedface12345, startPosition)
			check(t, err)
			var rotated Mark
			for word := range strings.FieldsSeq(c.script) {
				switch word {
				case ".":
					err = j.Sync()
				case "|":
					rotated, err = j.Rotate()
				case "#":
					from = rotated
				default:
					err = j.Append(append(make([]byte, HeaderSize), word...))
				}
				check(t, err)
			}
			if c.damage != nil {
				data, err := os.ReadFile(filepath.Join(dir, "0"))
				check(t, err)
				check(t, os.WriteFile(filepath.Join(dir, "0"), c.damage(data), disk.FileMode))
			}

			var frames []string
			replayed, err := open(t, dir).Replay(from, func(body []byte) error {
				frames = append(frames, string(body))
				return nil
			})
			if want := from.Position + uint64(len(frames)); err == nil && replayed.Position != want {
				t.Errorf("the replay ended at %d, want %d", replayed.Position, want)
			}
			dropped := replayed.Dropped
			if errors.Is(err, fault.ErrCorrupt) {
				frames, err = []string{"corrupt"}, nil
			}
			if got := strings.Join(frames, " "); err != nil || got != c.want || dropped != c.dropped {
				t.Errorf("got %q with %d dropped, %v; want %q with %d", got, dropped, err, c.want, c.dropped)
			}
		})
	}
}

func TestFrameNumbersGoOnInTheNextEpoch(t *testing.T) {
	dir := t.TempDir()
	position := uint64(0)
	for _, epoch := range []uint64{0xfeedface12345, 0xfeedface6789a} {
		j := open(t, dir)
		from, err := j.Start(epoch, position)
		check(t, err)
		check(t, j.Append(append(make([]byte, HeaderSize), "one"...)))
		check(t, j.Append(append(make([]byte, HeaderSize), "two"...)))
		check(t, j.Sync())
		replayed, err := open(t, dir).Replay(from, func([]byte) error { return nil })
		check(t, err)
		if replayed.Position != position+2 || j.Position() != position+2 {
			t.Fatalf("two frames after %d, the journal is at %d and its replay at %d", position, j.Position(), replayed.Position)
		}
		position = replayed.Position
	}
	replayed, err := open(t, dir).Replay(Closed(position), func([]byte) error { return errors.New("a frame follows a closed mark") })
	if err != nil || replayed.Position != position {
		t.Errorf("after a clean close at %d: %+v, %v", position, replayed, err)
	}
}
