package protocol

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

type compression uint64

const (
	uncompressed compression = iota
	withLZ4
	withZlib
	withZstd
	withSnappy
)

// An Expander decompresses, never to more than the size that a frame has declared. Any goroutine may use it.
type Expander struct{ zstd *zstd.Decoder }

// NewExpander returns one for frames that declare up to that many bytes. Close it when done.
func NewExpander(mostBytes int) (*Expander, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(uint64(mostBytes)))
	return &Expander{decoder}, err
}

// Close frees its buffers.
func (x *Expander) Close() { x.zstd.Close() }

var errOtherSize = errors.New("the size is not the one declared")

func (x *Expander) expand(how compression, packed []byte, size int) (plain []byte, err error) {
	if how == uncompressed {
		return packed, nil
	}
	plain = make([]byte, size)
	got := 0
	switch how {
	case withLZ4:
		got, err = lz4.UncompressBlock(packed, plain)
	case withZlib:
		got, err = inflate(packed, plain)
	case withZstd:
		plain, err = x.zstd.DecodeAll(packed, plain[:0])
		got = len(plain)
	case withSnappy:
		if got, err = snappy.DecodedLen(packed); got == size {
			_, err = snappy.Decode(plain, packed)
		}
	default:
		err = errors.New("the compression is unknown")
	}
	if err == nil && got != size {
		err = errOtherSize
	}
	if err != nil {
		return nil, malformed("its messages cannot be decompressed: %v", err)
	}
	return plain, nil
}

func inflate(packed, plain []byte) (int, error) {
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return 0, err
	}
	got, err := io.ReadFull(r, plain)
	if err != nil {
		return 0, err
	}
	// The Java client flushes its stream and does not finish it, so any error will do here.
	more, _ := r.Read(make([]byte, 1))
	return got + more, nil
}
