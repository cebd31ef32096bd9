package protocol

import (
	"bytes"
	"compress/zlib"
	"errors"
	"runtime"
	"testing"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// mostExpanded is the largest size that these tests let a frame declare.
const mostExpanded = 1 << 20

// A codec packs bytes as a client does.
type codec struct {
	name string
	how  compression
	pack func(plain []byte) []byte
}

var codecs = []codec{
	{"LZ4", withLZ4, func(plain []byte) []byte {
		packed := make([]byte, lz4.CompressBlockBound(len(plain)))
		return packed[:must(lz4.CompressBlock(plain, packed, nil))]
	}},
	{"ZLIB", withZlib, func(plain []byte) []byte { return deflate(plain, (*zlib.Writer).Close) }},
	{"ZLIB that is only flushed", withZlib, func(plain []byte) []byte { return deflate(plain, (*zlib.Writer).Flush) }},
	{"ZSTD", withZstd, func(plain []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(plain, nil) }},
	{"ZSTD that states no size", withZstd, func(plain []byte) []byte {
		var packed bytes.Buffer
		w := must(zstd.NewWriter(&packed, zstd.WithWindowSize(mostExpanded/8)))
		must(w.Write(plain))
		return must(&packed, errors.Join(w.Flush(), w.Close())).Bytes()
	}},
	{"Snappy", withSnappy, func(plain []byte) []byte { return snappy.Encode(nil, plain) }},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func deflate(plain []byte, finish func(*zlib.Writer) error) []byte {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	must(w.Write(plain))
	return must(&packed, finish(w)).Bytes()
}

func newTestExpander(tb testing.TB) *Expander {
	tb.Helper()
	x := must(NewExpander(mostExpanded))
	tb.Cleanup(x.Close)
	return x
}

// unpack returns the payload of a send of one message.
func unpack(x *Expander, how compression, packed []byte, declared int) (payload []byte, err error) {
	request := must(Decode(sendFrame(packed, compressedAs(how, declared))))
	envelope, err := request.(*Send).Open()
	if err != nil {
		return nil, err
	}
	err = envelope.Each(x, func(m *Message) { payload = m.Payload })
	return payload, err
}

func wantMalformed(t *testing.T, x *Expander, how compression, packed []byte, declared int) {
	t.Helper()
	if payload, err := unpack(x, how, packed, declared); !errors.Is(err, ErrMalformed) || payload != nil {
		t.Errorf("%d bytes that declare %d: got %d bytes and %v, want ErrMalformed", len(packed), declared, len(payload), err)
	}
}

func TestEachCompressionTakesOnlyTheTrueSize(t *testing.T) {
	plain := bytes.Repeat([]byte("an order "), 1000)
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			x, packed := newTestExpander(t), c.pack(plain)
			for _, declared := range []int{-1, 0, 1, len(plain) - 1, len(plain) + 1, mostExpanded} {
				wantMalformed(t, x, c.how, packed, declared)
			}
			wantMalformed(t, x, c.how, packed[:len(packed)/2], len(plain))
			wantMalformed(t, x, c.how, nil, len(plain))
			if got, err := unpack(x, c.how, packed, len(plain)); err != nil || !bytes.Equal(got, plain) {
				t.Errorf("with the true size: got %d bytes and %v, want the %d that were packed", len(got), err, len(plain))
			}
		})
	}
}

// This counts the whole process's allocations, so no test of the package is parallel.
func TestEachCompressionRefusesABombWithoutExpandingIt(t *testing.T) {
	plain := make([]byte, 16*mostExpanded)
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			x, packed := newTestExpander(t), c.pack(plain)
			for _, declared := range []int{0, 100, mostExpanded} {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				wantMalformed(t, x, c.how, packed, declared)
				runtime.ReadMemStats(&after)
				if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(len(plain)/2) {
					t.Errorf("declaring %d bytes has allocated %d", declared, allocated)
				}
			}
		})
	}
}

func TestUnknownCompressionIsMalformed(t *testing.T) {
	wantMalformed(t, newTestExpander(t), withSnappy+1, []byte("plain"), len("plain"))
}
