package avro

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unicode/utf8"

	"github.com/brock/brock/internal/schema"
)

// A scratch is the state of one encoding. It lends out the maps that goavro takes
// records and unions in, since making them anew would cost more than the encoding.
type scratch struct {
	depth   int
	members int
	doubt   bool // the value may be one that validation refuses
	loans   []loan
	lent    int

	stackChecked bool // It outlasts a release, for isInEndlessCall.
}

// A loan is left full between encodings, since overwriting keys is cheaper than
// adding them. The pool lets go of the stale values within two collections.
type loan struct {
	entries map[string]any
	keys    *schema.Node
}

// The limits keep one large value from pinning memory, or from slowing the small ones after it.
const (
	maxPooledMaps   = 64
	maxPooledFields = 64
)

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	s.depth, s.members, s.doubt, s.lent = 0, 0, false, 0
	scratches.Put(s)
}

// borrow returns a map that is good until release. It may hold the entries of the
// last borrower that gave the same keys, so all of these must set the same ones.
// With nil for keys it is empty.
func (s *scratch) borrow(keys *schema.Node, size int) map[string]any {
	if s.lent == maxPooledMaps || size > maxPooledFields {
		return make(map[string]any, size)
	}
	if s.lent == len(s.loans) {
		s.loans = append(s.loans, loan{entries: make(map[string]any, size)})
	}
	l := &s.loans[s.lent]
	s.lent++
	if keys == nil || keys != l.keys {
		clear(l.entries)
		l.keys = keys
	}
	return l.entries
}

// nested encodes a member of a record, an array or a map. Every cycle in a Go value passes through one.
func (s *scratch) nested(b *binding, v reflect.Value) (any, error) {
	if s.depth >= schema.MaxDepth {
		return nil, fmt.Errorf("the value is cyclic, or nested more than %d deep", schema.MaxDepth)
	}
	s.depth++
	s.members++
	// Ask for validation when the value might be near a limit. A member that is a union counts as two values.
	// A member that is an empty record, array or map adds a level without another call of nested.
	s.doubt = s.doubt || s.depth == schema.MaxDepth || 2*s.members+2 > schema.Budget(0)
	native, err := b.encode(s, v)
	s.depth--
	return native, err
}

// maxStackFrames is far more than the deepest value needs, and far less than would overflow the stack.
const maxStackFrames = 5000

// isInEndlessCall reports whether encodings have been started inside each other until the stack is too deep.
// Walking the stack is slow, so a scratch that has passed once does not look again. That is
// enough, because each of those encodings holds a scratch, and so they keep needing new ones.
func (s *scratch) isInEndlessCall() bool {
	if s.stackChecked {
		return false
	}
	var deepest [1]uintptr
	s.stackChecked = runtime.Callers(maxStackFrames, deepest[:]) == 0
	return !s.stackChecked
}

// text returns its argument, and asks for validation if that is not UTF-8.
func (s *scratch) text(text string) string {
	s.doubt = s.doubt || !utf8.ValidString(text)
	return text
}
