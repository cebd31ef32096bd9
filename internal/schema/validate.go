package schema

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

// Validate checks that a payload is exactly one value of the schema, within
// MaxDepth and its Budget. goavro would exhaust memory or the stack on some that
// are not, and accept others.
func (s *Schema) Validate(payload []byte) error {
	size, err := s.Measure(payload, Budget(len(payload)))
	if err == nil && size < len(payload) {
		return errorf("%d bytes are left over after the value", len(payload)-size)
	}
	return err
}

// Measure returns the size of the value at the start of data, which may hold up to budget values.
func (s *Schema) Measure(data []byte, budget int) (size int, err error) {
	v := validator{rest: data, budget: budget}
	if err := v.value(s.Root, 0); err != nil {
		return 0, err
	}
	return len(data) - len(v.rest), nil
}

type validator struct {
	rest   []byte
	budget int
}

func (v *validator) value(n *Node, depth int) *pathError {
	if v.budget--; v.budget < 0 {
		return errBudget()
	}
	// Most numbers and lengths are one byte. Dealing with those here saves several calls for each.
	if rest := v.rest; len(rest) > 0 && rest[0] < 0x80 {
		size := int(rest[0] >> 1)
		switch {
		case n.Kind == Int || n.Kind == Long:
			v.rest = rest[1:]
			return nil
		case rest[0]&1 != 0 || size >= len(rest):
		case n.Kind == Bytes || n.Kind == String && utf8.Valid(rest[1:1+size]):
			v.rest = rest[1+size:]
			return nil
		}
	}
	switch n.Kind {
	case Null:
		return nil
	case Boolean:
		if len(v.rest) > 0 && v.rest[0] > 1 {
			return errorf("a boolean is %d", v.rest[0])
		}
		return v.skip(1)
	case Int:
		_, err := v.int()
		return err
	case Long:
		_, err := v.long()
		return err
	case Float:
		return v.skip(4)
	case Double:
		return v.skip(8)
	case Fixed:
		return v.skip(int64(n.Size))
	case Bytes, String:
		_, err := v.bytes(n.Kind == String)
		return err
	case Enum:
		_, err := v.index(n, len(n.Symbols))
		return err
	case Union:
		i, err := v.index(n, len(n.Branches))
		if err != nil {
			return err
		}
		return v.value(n.Branches[i], depth)
	}
	return v.members(n, depth)
}

// members walks a record, an array or a map.
func (v *validator) members(n *Node, depth int) *pathError {
	if depth >= MaxDepth {
		return errorf("the value is nested more than %d deep", MaxDepth)
	}
	if n.Kind != Record {
		return v.blocks(n, depth+1).in(elemStep(n.Kind))
	}
	for i := range n.Fields {
		if err := v.value(n.Fields[i].Type, depth+1); err != nil {
			return err.in("." + n.Fields[i].Name)
		}
	}
	return nil
}

func errBudget() *pathError {
	return errorf("the payload holds more values than its budget of 100,000 plus 4 per byte")
}

func (v *validator) blocks(n *Node, depth int) *pathError {
	var few [8][]byte
	keys := few[:0]
	for {
		count, end, err := v.blockHeader()
		if err != nil {
			return err
		}
		if count == 0 && len(keys) < 2 {
			return nil
		} else if count == 0 {
			return checkDistinct(keys)
		}
		for range count {
			if n.Kind == Map {
				key, err := v.bytes(true)
				if err != nil {
					return err
				}
				keys = append(keys, key)
			}
			if err := v.value(n.Elem, depth); err != nil {
				return err
			}
		}
		if end >= 0 && end != len(v.rest) {
			return errorf("a block is not the size that it says")
		}
	}
}

// blockHeader returns a block's count, and how many bytes should follow the block, or -1 if it does not say.
func (v *validator) blockHeader() (count int64, end int, err *pathError) {
	if count, err = v.long(); err != nil {
		return 0, 0, err
	}
	if count > int64(v.budget) || count < -int64(v.budget) {
		return 0, 0, errBudget()
	}
	if count >= 0 {
		return count, -1, nil
	}
	size, err := v.long()
	if err == nil && (size < 0 || size > int64(len(v.rest))) {
		err = errorf("a block of %d bytes does not fit in the payload", size)
	}
	return -count, len(v.rest) - int(size), err
}

func checkDistinct(keys [][]byte) *pathError {
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return errorf("a map has key %.100q twice", string(keys[i]))
		}
	}
	return nil
}

func (v *validator) long() (int64, *pathError) {
	if rest := v.rest; len(rest) > 0 && rest[0] < 0x80 {
		v.rest = rest[1:]
		return int64(rest[0]>>1) ^ -int64(rest[0]&1), nil
	}
	value, n := binary.Varint(v.rest)
	if n == 0 {
		return 0, errorf("the payload ends early")
	} else if n < 0 {
		return 0, errorf("a number is wider than 64 bits")
	}
	v.rest = v.rest[n:]
	return value, nil
}

func (v *validator) int() (int32, *pathError) {
	before := len(v.rest)
	value, err := v.long()
	if err == nil && (int64(int32(value)) != value || before-len(v.rest) > binary.MaxVarintLen32) {
		err = errorf("an int is wider than 32 bits")
	}
	return int32(value), err
}

func (v *validator) index(n *Node, count int) (int, *pathError) {
	i, err := v.int()
	if err == nil && (i < 0 || int(i) >= count) {
		err = errorf("%s has no choice number %d", n, i)
	}
	return int(i), err
}

func (v *validator) skip(size int64) *pathError {
	if size < 0 || size > int64(len(v.rest)) {
		return errorf("a value of %d bytes does not fit in the %d that are left", size, len(v.rest))
	}
	v.rest = v.rest[size:]
	return nil
}

func (v *validator) bytes(text bool) ([]byte, *pathError) {
	size, err := v.long()
	start := v.rest
	if err == nil {
		err = v.skip(size)
	}
	if err != nil {
		return nil, err
	}
	if text && !utf8.Valid(start[:size]) {
		return nil, errorf("a string is not UTF-8")
	}
	return start[:size], nil
}
