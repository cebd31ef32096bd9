package avro

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/brock/brock/internal/schema"
)

// A scratch is the state of one encoding. It lends out the maps that goavro takes
// records and unions in, since making them anew would cost more than the encoding.
type scratch struct {
	depth int
	maps  []map[string]any
	lent  int
}

// The limits keep one large value from pinning memory, or from slowing the small ones after it.
const (
	maxPooledMaps   = 64
	maxPooledFields = 64
)

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	for _, m := range s.maps[:s.lent] {
		clear(m)
	}
	s.depth, s.lent = 0, 0
	scratches.Put(s)
}

// borrow returns an empty map that is good until release.
func (s *scratch) borrow(size int) map[string]any {
	if s.lent == maxPooledMaps || size > maxPooledFields {
		return make(map[string]any, size)
	}
	if s.lent == len(s.maps) {
		s.maps = append(s.maps, make(map[string]any, size))
	}
	s.lent++
	return s.maps[s.lent-1]
}

// nested encodes a member of a record, an array or a map. Every cycle in a Go value passes through one.
func (s *scratch) nested(b *binding, v reflect.Value) (any, error) {
	if s.depth >= schema.MaxDepth {
		return nil, fmt.Errorf("the value is cyclic, or nested more than %d deep", schema.MaxDepth)
	}
	s.depth++
	native, err := b.encode(s, v)
	s.depth--
	return native, err
}
