package state

import (
	"fmt"

	"github.com/brock/brock/internal/record"
)

// An Entry is one change to the State.
type Entry interface {
	kind() kind
	fields(*record.Codec)
	// apply reports false, and changes nothing, if the entry does not fit the state.
	apply(*State) bool
}

// A kind starts each encoded entry. The numbers are part of the format.
type kind uint64

const (
	kindCreateTopic kind = iota + 1
	kindConfigureTopic
	kindHoldDeadLetters
	kindDeleteTopic
	kindAppend
	kindSubscribe
	kindConfigureSubscription
	kindUnsubscribe
	kindSeek
	kindAck
	kindFail
	kindCount
	kindListLetter
	kindUnlistLetter
	kindConfigureNamespace
	kindTrim
	kindIdle
	kindCompact
	kindHide
	kindMark
	kindUseKey
	kindExpireKeys
	kindAddSchema
	kindReach
	kindReserveStream
)

var blank = map[kind]func() Entry{
	kindCreateTopic:           func() Entry { return new(CreateTopic) },
	kindConfigureTopic:        func() Entry { return new(ConfigureTopic) },
	kindHoldDeadLetters:       func() Entry { return new(HoldDeadLetters) },
	kindDeleteTopic:           func() Entry { return new(DeleteTopic) },
	kindAppend:                func() Entry { return new(Append) },
	kindSubscribe:             func() Entry { return new(Subscribe) },
	kindConfigureSubscription: func() Entry { return new(ConfigureSubscription) },
	kindUnsubscribe:           func() Entry { return new(Unsubscribe) },
	kindSeek:                  func() Entry { return new(Seek) },
	kindAck:                   func() Entry { return new(Ack) },
	kindFail:                  func() Entry { return new(Fail) },
	kindCount:                 func() Entry { return new(Count) },
	kindListLetter:            func() Entry { return new(ListLetter) },
	kindUnlistLetter:          func() Entry { return new(UnlistLetter) },
	kindConfigureNamespace:    func() Entry { return new(ConfigureNamespace) },
	kindTrim:                  func() Entry { return new(Trim) },
	kindIdle:                  func() Entry { return new(Idle) },
	kindCompact:               func() Entry { return new(Compact) },
	kindHide:                  func() Entry { return new(Hide) },
	kindMark:                  func() Entry { return new(Mark) },
	kindUseKey:                func() Entry { return new(UseKey) },
	kindExpireKeys:            func() Entry { return new(ExpireKeys) },
	kindAddSchema:             func() Entry { return new(AddSchema) },
	kindReach:                 func() Entry { return new(Reach) },
	kindReserveStream:         func() Entry { return new(ReserveStream) },
}

// Apply changes the state. It fails only for an entry from a damaged store.
func (s *State) Apply(e Entry) error {
	if !e.apply(s) {
		return fmt.Errorf("a %T entry does not fit the entries before it", e)
	}
	return nil
}

// ApplyAll applies each encoded entry.
func (s *State) ApplyAll(entries []byte) error { return Decode(entries, s.Apply) }

// Encode appends an entry to c.
func Encode(c *record.Codec, e Entry) {
	k := uint64(e.kind())
	c.Uint(&k)
	e.fields(c)
}

// Decode passes each entry in b to f. Entries may alias b.
func Decode(b []byte, f func(Entry) error) error {
	c := record.Reader(b)
	for len(c.Buf) > 0 {
		var k uint64
		c.Uint(&k)
		newEntry := blank[kind(k)]
		if newEntry == nil {
			return fmt.Errorf("unknown entry kind %d", k)
		}
		e := newEntry()
		if e.fields(&c); c.Err() != nil {
			return c.Err()
		}
		if err := f(e); err != nil {
			return err
		}
	}
	return nil
}
