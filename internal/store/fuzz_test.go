package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/record"
)

// sampleFiles returns the value log and the table of a small store.
func sampleFiles(f *testing.F) (log, table []byte) {
	f.Helper()
	check := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	dir, err := datadir.Open(f.TempDir(), nil)
	check(err)
	s, err := Open(dir, nil)
	check(err)
	chunk := record.Chunk{From: 1}
	chunk.Add(record.Record{Seq: 1, Body: []byte("\x01\x00payload")})
	check(s.Commit(&Checkpoint{Chunks: []StreamChunk{{2, chunk}}, State: snapshotOf("state")}))
	check(s.Close())
	check(dir.Close())
	log, err = os.ReadFile(valueLogPath(s.path, 1))
	check(err)
	table, err = os.ReadFile(filepath.Join(s.path, "000001.sst"))
	check(err)
	return log, table
}

// FuzzFiles reads its input as a value log, the inside of one entry, a root and a table.
func FuzzFiles(f *testing.F) {
	log, table := sampleFiles(f)
	f.Add(log)
	f.Add(table)
	f.Add([]byte(format1Root))
	entries := 0
	for e := range logEntries(log) {
		f.Add(e.value)
		f.Add(log[e.offset-versionSize-keySize-2 : e.offset+len(e.value)+trailerSize])
		entries++
	}
	if entries != 1+2*copies || !tableIsWhole(table) {
		f.Fatalf("Badger's format has changed: found %d entries, and the table is whole: %v", entries, tableIsWhole(table))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseRoot(data); err == nil {
			r.chain.format, r.journal.Format = format.Current, format.Current
			if again, err := parseRoot(r.appendTo(nil)); err != nil || again != r {
				t.Fatalf("root %+v came back as %+v: %v", r, again, err)
			}
		}
		if tableIsWhole(data) {
			changed := bytes.Clone(data)
			changed[len(data)-5] ^= 1
			if tableIsWhole(changed) {
				t.Fatal("a table passes for whole with another checksum")
			}
		}
		changed, at := bytes.Clone(table), int(codec.Checksum(0, data)>>1)%len(table)
		copy(changed[at:], data)
		if tableIsWhole(changed) != bytes.Equal(changed, table) {
			t.Fatalf("a table overwritten at byte %d is misjudged", at)
		}

		entry := append(bytes.Clone(entryStart), data...)
		entry = binary.BigEndian.AppendUint32(entry, codec.Checksum(0, entry))
		for _, file := range [][]byte{data, append(make([]byte, logHeaderSize), entry...)} {
			w, end := newWreck(""), 0
			for e := range logEntries(file) {
				if e.offset < end || !e.key.known() || !bytes.HasPrefix(file[e.offset:], e.value) {
					t.Fatalf("entry %+v is not what follows byte %d", e, end)
				}
				end = e.offset + len(e.value)
				if err := w.add(1, e); err != nil && !errors.Is(err, codec.ErrTooNew) {
					t.Fatal(err)
				}
			}
		}

		// Whatever precedes whole entries, they are found.
		whole := 0
		for range logEntries(append(append(make([]byte, logHeaderSize), data...), log[logHeaderSize:]...)) {
			whole++
		}
		if whole < entries {
			t.Fatalf("found %d of the %d entries after the damage", whole, entries)
		}
	})
}
