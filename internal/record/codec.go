// Package record holds the byte encodings of messages and chunks, and the codec
// from which every other stored structure is built. It is pure.
package record

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"time"
)

// Format is the version of the stored format.
const Format = 1

// ErrMalformed reports bytes that no encoder here could have written.
var ErrMalformed = errors.New("malformed encoding")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues the CRC-32C seed over b.
func Checksum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

// A Codec either appends fields to Buf or reads them from it, so one function
// describes a structure in both directions and the two cannot drift apart.
// The zero Codec writes. After a failed read, later reads give zero values.
type Codec struct {
	Buf     []byte
	reading bool
	failed  bool
}

// Reader returns a Codec that reads from b.
func Reader(b []byte) Codec { return Codec{Buf: b, reading: true} }

// Reading reports the direction.
func (c *Codec) Reading() bool { return c.reading }

// Require fails a read unless ok.
func (c *Codec) Require(ok bool) {
	if !ok && c.reading {
		c.failed, c.Buf = true, nil
	}
}

// Err reports whether any read has failed.
func (c *Codec) Err() error {
	if c.failed {
		return ErrMalformed
	}
	return nil
}

// Finish is Err for a structure that must use up its input.
func (c *Codec) Finish() error {
	c.Require(len(c.Buf) == 0)
	return c.Err()
}

// Uint codes a varint.
func (c *Codec) Uint(v *uint64) {
	if !c.reading {
		c.Buf = binary.AppendUvarint(c.Buf, *v)
		return
	}
	var n int
	*v, n = binary.Uvarint(c.Buf)
	c.Buf = c.Buf[max(n, 0):]
	c.Require(n > 0)
}

// Int codes a signed integer of any named type as a zigzag varint.
func Int[T ~int | ~int32 | ~int64](c *Codec, v *T) {
	if !c.reading {
		c.Buf = binary.AppendVarint(c.Buf, int64(*v))
		return
	}
	wide, n := binary.Varint(c.Buf)
	*v, c.Buf = T(wide), c.Buf[max(n, 0):]
	c.Require(n > 0 && int64(*v) == wide)
}

// Bool codes one byte.
func (c *Codec) Bool(v *bool) {
	var n uint64
	if *v {
		n = 1
	}
	c.Uint(&n)
	if c.reading {
		*v = n == 1
		c.Require(n <= 1)
	}
}

// Len codes the length of something whose elements take at least a byte each,
// so a damaged length can never ask for more than the input holds.
func (c *Codec) Len(n int) int {
	wide := uint64(n)
	c.Uint(&wide)
	if c.reading && wide > uint64(min(len(c.Buf), math.MaxInt32)) {
		c.Require(false)
		return 0
	}
	return int(wide)
}

// Bytes codes a length and that many bytes. What it reads aliases the input.
func (c *Codec) Bytes(v *[]byte) {
	if !c.reading {
		c.Buf = append(binary.AppendUvarint(c.Buf, uint64(len(*v))), *v...)
		return
	}
	n := c.Len(0)
	*v, c.Buf = c.Buf[:n:n], c.Buf[n:]
}

// Fixed codes exactly len(v) bytes.
func (c *Codec) Fixed(v []byte) {
	if !c.reading {
		c.Buf = append(c.Buf, v...)
		return
	}
	n := copy(v, c.Buf)
	c.Buf = c.Buf[n:]
	c.Require(n == len(v))
}

// Text codes a string as Bytes does.
func (c *Codec) Text(v *string) {
	n := c.Len(len(*v))
	if c.reading {
		*v, c.Buf = string(c.Buf[:n]), c.Buf[n:]
	} else {
		c.Buf = append(c.Buf, *v...)
	}
}

// Time codes seconds and nanoseconds since 1970, which keeps every time.Time.
// It reads as UTC.
func (c *Codec) Time(v *time.Time) {
	sec, nsec := v.Unix(), v.Nanosecond()
	Int(c, &sec)
	Int(c, &nsec)
	if c.reading {
		*v = time.Unix(sec, int64(nsec)).UTC()
		c.Require(0 <= nsec && nsec < 1e9)
	}
}

// Slice codes a length and then each element.
func Slice[T any](c *Codec, s *[]T, each func(*T, *Codec)) {
	n := c.Len(len(*s))
	if c.reading {
		*s = nil
	}
	// Growing as elements arrive keeps a damaged length from reserving memory.
	for i := 0; i < n && !c.failed; i++ {
		if c.reading {
			var zero T
			*s = append(*s, zero)
		}
		each(&(*s)[i], c)
	}
}

// Map codes a length and then each pair, in no fixed order. What it reads is never nil.
func Map[K comparable, V any](c *Codec, m *map[K]V, each func(*K, *V)) {
	n := c.Len(len(*m))
	var (
		key, noKey     K
		value, noValue V
	)
	if !c.reading {
		for key, value = range *m {
			each(&key, &value)
		}
		return
	}
	*m = map[K]V{}
	for i := 0; i < n && !c.failed; i++ {
		key, value = noKey, noValue
		each(&key, &value)
		(*m)[key] = value
	}
}
