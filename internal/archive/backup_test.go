package archive

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// framed makes a backup of its parts and gives the blocks their checksums, so that the fuzzer gets past them.
func framed(label format.Label, snapshot []byte, chunks ...[]byte) []byte {
	out := bytes.NewBufferString(label.Text(format.BackupTitle))
	w := blockWriter{out: out}
	block := func(kind byte, body []byte) {
		_ = w.write(kind, func(b []byte) []byte { return append(b, body...) }) // a Buffer does not fail
	}
	if label.Version != format.V1 {
		block(blockOrigin, codec.Append(nil, (&Image{Position: 7}).originFields))
		snapshot = append(format.AppendEnvelope(nil), snapshot...)
	}
	block(blockState, snapshot)
	for _, chunk := range chunks {
		if len(chunk) > 0 {
			block(blockChunk, chunk)
		}
	}
	block(blockEnd, nil)
	return out.Bytes()
}

var current = format.Label{Version: format.Current}

// sampleParts returns a snapshot, and the chunks of its partition, its redriven messages and its survivors.
func sampleParts(tb testing.TB) (snapshot []byte, chunks [][]byte) {
	tb.Helper()
	s := state.New()
	for _, e := range []state.Entry{
		&state.CreateTopic{ID: 1, Name: "t/n/a", Partitions: 1},
		&state.Subscribe{ID: 3, Topic: 1, Name: "s"},
		&state.Append{Ledger: 2, First: 1, Count: 1},
		&state.Append{Ledger: 3, First: 1, Count: 1},
		&state.Compact{Ledger: 2, Survivors: state.Survivors{Stream: 4, Horizon: 1}},
	} {
		if err := s.Apply(e); err != nil {
			tb.Fatal(err)
		}
	}
	r := record.Record{Seq: 1, Body: record.AppendBody(nil, &record.Message{Key: "k", Payload: []byte("p"), Producer: "me"})}
	plain, redriven := record.Chunk{From: 1}, record.Chunk{From: 1}
	plain.Add(r)
	redriven.Add(record.Record{Seq: 1, Body: record.Wrap(0, r)})
	return s.Snapshot().Data, [][]byte{plain.AppendTo(nil), redriven.AppendTo(nil), plain.AppendTo(nil)}
}

func TestDamageAnywhereInABackupIsCorrupt(t *testing.T) {
	snapshot, chunks := sampleParts(t)
	const emptyFormat1State = "\x00\x00\x00"
	for _, whole := range [][]byte{framed(current, snapshot, chunks...), framed(format.Label{Version: format.V1}, []byte(emptyFormat1State))} {
		if _, _, err := readAll(t.Context(), whole); err != nil {
			t.Fatal(err)
		}
		for at := range whole {
			flipped := bytes.Clone(whole)
			flipped[at] ^= 1
			for _, damaged := range [][]byte{flipped, whole[:at]} {
				if _, _, err := readAll(t.Context(), damaged); !errors.Is(err, fault.ErrCorrupt) {
					t.Fatalf("with damage at byte %d: %v", at, err)
				}
			}
		}
	}
}

func TestABackupFromALaterVersionIsRefusedByName(t *testing.T) {
	snapshot, chunks := sampleParts(t)
	neededField := codec.Append(nil, func(c *codec.Codec) { c.Uint(99|codec.MustUnderstand, new(uint64(1))) })
	for want, backup := range map[string][]byte{
		`"teleport"`:    framed(current.With("teleport"), snapshot, chunks...),
		"format 3":      framed(format.Label{Version: 3}, snapshot, chunks...),
		"later version": framed(current, snapshot, append(bytes.Clone(chunks[0]), neededField...), chunks[1], chunks[2]),
	} {
		dir := t.TempDir()
		err := Restore(t.Context(), bytes.NewReader(backup), dir, nil)
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("the refused restore left %v", left)
		}
	}
}

// FuzzReadBackup checks that what is accepted, in either format, can be backed up and read again.
func FuzzReadBackup(f *testing.F) {
	snapshot, chunks := sampleParts(f)
	f.Add(snapshot, chunks[0], chunks[1], chunks[2])
	f.Add(framed(current, snapshot, chunks...), []byte{}, []byte{}, []byte{})
	f.Add([]byte{0, 0, 0}, []byte{}, []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, snapshot, a, b, c []byte) {
		for _, backup := range [][]byte{snapshot, framed(current, snapshot, a, b, c), framed(format.Label{Version: format.V1}, snapshot, a, b, c)} {
			image, chunks, err := readAll(t.Context(), backup)
			if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, fault.ErrInvalid) {
				continue
			}
			if err != nil {
				t.Fatal(err)
			}
			var out bytes.Buffer
			if err := Backup(t.Context(), &out, image, chunks.find, nil); err != nil {
				t.Fatalf("an accepted backup cannot be copied: %v", err)
			}
			again, _, err := readAll(t.Context(), out.Bytes())
			if err != nil || again.Position != image.Position {
				t.Fatalf("the copy of a backup at position %d is at %d: %v", image.Position, again.Position, err)
			}
		}
	})
}

type chunksByStream map[uint64][]record.Chunk

func (chunks chunksByStream) find(stream, seq uint64) (record.Chunk, error) {
	for _, chunk := range chunks[stream] {
		if chunk.From <= seq && seq <= chunk.Last {
			return chunk, nil
		}
	}
	return record.Chunk{}, errors.New("was not passed on")
}

func readAll(ctx context.Context, backup []byte) (Image, chunksByStream, error) {
	chunks := chunksByStream{}
	image, err := ReadBackup(ctx, bytes.NewReader(backup), nil, func(stream uint64, chunk record.Chunk) error {
		chunks[stream] = append(chunks[stream], chunk)
		return nil
	})
	return image, chunks, err
}
