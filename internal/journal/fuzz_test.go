package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

// A readOnly segment has what Replay needs.
type readOnly struct {
	disk.File
	data []byte
}

func (f readOnly) Sync() error          { return nil }
func (f readOnly) Size() (int64, error) { return int64(len(f.data)), nil }
func (f readOnly) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(p, at)
}

const fuzzEpoch = 0xfeedface12345

// withHeaderSums makes each header whole, so that the fuzzer can choose its fields.
func withHeaderSums(data []byte) []byte {
	data = bytes.Clone(data)
	for at := 0; at+headerSize <= len(data); at++ {
		if binary.LittleEndian.Uint64(data[at:]) == fuzzEpoch {
			binary.LittleEndian.PutUint32(data[at+32:], codec.Checksum(0, data[at:at+32]))
		}
	}
	return data
}

// FuzzJournal checks that Scavenge finds no less than Replay.
func FuzzJournal(f *testing.F) {
	segment := func(number uint64, bodies ...string) (data []byte) {
		for _, body := range append(bodies, "") {
			if body != "" {
				body = string(format.AppendEnvelope(nil)) + body
			}
			h := make([]byte, headerSize)
			header{fuzzEpoch, number, number - 1, uint32(len(body)), codec.Checksum(0, []byte(body))}.put(h)
			data = append(append(data, h...), body...)
			number++
		}
		return data
	}
	f.Add(segment(1, "one", "two"), segment(3, "three"), uint8(0), false, false)
	f.Add(segment(4, "four"), segment(2, "two", "three"), uint8(1), true, false)
	f.Add(segment(1, "one"), segment(2, "two"), uint8(0), false, true)
	f.Add(segment(1, "one"), make([]byte, 64), uint8(0), false, false)
	f.Fuzz(func(t *testing.T, a, b []byte, position uint8, second, format1 bool) {
		from := Mark{Epoch: fuzzEpoch, Position: uint64(position), Format: format.Current}
		if format1 {
			from.Format = format.V1
		}
		if second {
			from.Segment = 1
		}
		for _, segments := range [][2][]byte{{a, b}, {withHeaderSums(a), withHeaderSums(b)}} {
			var replayed [][]byte
			_, err := New(readOnly{data: segments[0]}, readOnly{data: segments[1]}, nil).Replay(from, func(body []byte) error {
				replayed = append(replayed, body)
				return nil
			})
			if err != nil && !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, codec.ErrTooNew) {
				t.Fatal(err)
			}
			scavenged := Scavenge(segments, from, nil)
			found, lost := scavenged.Frames, scavenged.Lost
			if len(found) < len(replayed) || !slices.EqualFunc(found[:len(replayed)], replayed, bytes.Equal) {
				t.Fatalf("Replay gave %q, and Scavenge %q", replayed, found)
			}
			if err != nil && lost == nil && len(found) == len(replayed) {
				t.Fatalf("Scavenge got no further than Replay, and is silent about: %v", err)
			}
		}
	})
}
