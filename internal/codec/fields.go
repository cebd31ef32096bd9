package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// Uint codes an unsigned number.
func (c *Codec) Uint(tag Tag, v *uint64) {
	switch {
	case c.reading:
		if c.seek(tag, shapeVarint) {
			*v = c.readVarint()
		}
	case *v != 0:
		c.writeHeader(tag, shapeVarint)
		c.Buf = binary.AppendUvarint(c.Buf, *v)
	}
}

// Int codes a signed number of any named type.
func Int[T ~int | ~int32 | ~int64](c *Codec, tag Tag, v *T) {
	// The sign goes in the lowest bit, so that a small negative number stays short.
	zigzag := uint64(int64(*v)<<1 ^ int64(*v)>>63)
	c.Uint(tag, &zigzag)
	if c.reading {
		wide := int64(zigzag>>1) ^ -int64(zigzag&1)
		*v = T(wide)
		c.Require(int64(*v) == wide)
	}
}

// Float codes a number as its IEEE 754 bits.
func (c *Codec) Float(tag Tag, v *float64) {
	bits := math.Float64bits(*v)
	c.Uint(tag, &bits)
	if c.reading {
		*v = math.Float64frombits(bits)
	}
}

// Bool codes a flag.
func (c *Codec) Bool(tag Tag, v *bool) {
	var number uint64
	if *v {
		number = 1
	}
	c.Uint(tag, &number)
	if c.reading {
		*v = number == 1
		c.Require(number <= 1)
	}
}

// Bytes codes a byte string. What it reads aliases the input.
func (c *Codec) Bytes(tag Tag, v *[]byte) {
	switch {
	case c.reading:
		if c.seek(tag, shapeBytes) {
			*v = c.readBytes()
		}
	case len(*v) > 0:
		writeBytes(c, tag, *v)
	}
}

// Text codes a string.
func (c *Codec) Text(tag Tag, v *string) {
	switch {
	case c.reading:
		if c.seek(tag, shapeBytes) {
			*v = string(c.readBytes())
		}
	case *v != "":
		writeBytes(c, tag, *v)
	}
}

// Fixed codes exactly len(v) bytes. Unlike other fields it must be present.
func (c *Codec) Fixed(tag Tag, v []byte) {
	if !c.reading {
		writeBytes(c, tag, v)
		return
	}
	var stored []byte
	c.Bytes(tag, &stored)
	c.Require(len(stored) == len(v))
	copy(v, stored)
}

// Time codes seconds and nanoseconds since 1970, which keeps every time.Time. It reads as UTC.
func (c *Codec) Time(tag Tag, v *time.Time) {
	switch {
	case c.reading:
		if c.seek(tag, shapeBytes) {
			r := NewReader(c.readBytes())
			*v = r.Time()
			c.Require(r.Finish() == nil)
		}
	case !v.IsZero():
		var room [2 * binary.MaxVarintLen64]byte
		writeBytes(c, tag, AppendTime(room[:0], *v))
	}
}

// Struct codes a structure within this one. Its fields have numbers of their own.
func (c *Codec) Struct(tag Tag, fields func(*Codec)) {
	if c.reading {
		var stored []byte
		c.Bytes(tag, &stored)
		c.readStructure(stored, fields)
		return
	}
	start := len(c.Buf)
	length := c.beginLength(tag, 0)
	fields(c)
	if len(c.Buf) == length.end {
		c.Buf = c.Buf[:start] // all of its fields are zero
		return
	}
	c.endLength(length)
}

// Strings codes a list of strings or byte strings, as one field for each. Byte strings alias the input.
func Strings[T ~string | ~[]byte](c *Codec, tag Tag, list *[]T) {
	if !c.reading {
		for _, v := range *list {
			writeBytes(c, tag, v)
		}
		return
	}
	for found := c.seek(tag, shapeBytes); found; found = c.again(tag, shapeBytes) {
		*list = append(*list, T(c.readBytes()))
	}
}

// List codes a list of structures, as one field for each.
func List[T any](c *Codec, tag Tag, list *[]T, fields func(*T, *Codec)) {
	if !c.reading {
		for i := range *list {
			length := c.beginLength(tag, 0)
			fields(&(*list)[i], c)
			c.endLength(length)
		}
		return
	}
	for found := c.seek(tag, shapeBytes); found; found = c.again(tag, shapeBytes) {
		var zero T
		*list = append(*list, zero)
		c.readStructure(c.readBytes(), func(c *Codec) { fields(&(*list)[len(*list)-1], c) })
	}
}

// Map codes each pair as one structure, in no fixed order. An empty map reads as nil.
func Map[M ~map[K]V, K comparable, V any](c *Codec, tag Tag, m *M, fields func(*K, *V, *Codec)) {
	if !c.reading && len(*m) == 0 {
		return
	}
	// One pair serves every element, because it escapes to the heap.
	type pair struct {
		key   K
		value V
	}
	var p pair
	if !c.reading {
		for p.key, p.value = range *m {
			length := c.beginLength(tag, 0)
			fields(&p.key, &p.value, c)
			c.endLength(length)
		}
		return
	}
	for found := c.seek(tag, shapeBytes); found; found = c.again(tag, shapeBytes) {
		p = pair{}
		c.readStructure(c.readBytes(), func(c *Codec) { fields(&p.key, &p.value, c) })
		if *m == nil {
			*m = M{}
		}
		(*m)[p.key] = p.value
	}
}

func writeBytes[T ~string | ~[]byte](c *Codec, tag Tag, v T) {
	c.writeHeader(tag, shapeBytes)
	c.Buf = binary.AppendUvarint(c.Buf, uint64(len(v)))
	c.Buf = append(c.Buf, v...)
}
