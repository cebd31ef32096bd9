package avro

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/schema"
)

const contentType = "avro/binary"

var errZeroCodec = errors.New("a Codec must come from NewCodec or ParseCodec")

// A Codec converts between values of T and messages. It is safe for concurrent
// use, and is meant to be made once and kept.
type Codec[T any] struct {
	schema  *schema.Schema
	root    *binding
	own     *schema.Resolver
	split   *schema.Splitter // It decodes the codec's own schema faster than own does, where the schema allows.
	writers writerCache
	derived bool // The schema was derived from T, so no value that is written comes from a default.
}

// Message is a [brock.Message] with a value in place of its payload.
type Message[T any] struct {
	Key string
	// Value is the content. Nil is a tombstone, which deletes Key and is an error without one.
	Value      *T
	EventTime  time.Time
	Properties map[string]string
	DedupKey   string
	Schedule   *brock.Schedule
}

// NewCodec derives a schema from the struct T, as the package comment describes.
// A type or tag that it cannot express, or a type whose value it would lose, is [brock.ErrSchema].
func NewCodec[T any]() (*Codec[T], error) {
	text, err := deriveSchema(reflect.TypeFor[T]())
	if err != nil {
		return nil, mismatch[T]("deriving a schema from", err)
	}
	c, err := ParseCodec[T](text)
	if err != nil {
		return nil, err
	}
	// A name that bends the rules is most likely a tag with a slip in it, such as a missing comma.
	if name := c.schema.BentName; name != "" {
		return nil, mismatch[T]("deriving a schema from", fmt.Errorf("%.100q is not a valid name; use A-Z, a-z, _ and, after the first, digits", name))
	}
	c.derived = true
	return c, nil
}

// ParseCodec binds T to the text of a schema. It returns [brock.ErrSchema] if the
// schema is not valid, or if T does not fit it.
//
// A record's field goes to the Go field of that name or alias, or else to one that
// differs only in case and underscores. Every Go field needs a place in the record.
// A record's field needs a Go field unless it has a default, which is then what
// gets written. The other options of tags are ignored.
//
// Beyond the pairs that [NewCodec] derives, these fit:
//
//   - any integer type with int or long, and either float type with float or double;
//   - any string type with an enum, []byte with a fixed, and [16]byte with a uuid;
//   - [time.Time] with a date or any timestamp, of which a local one holds the time's wall clock;
//   - [time.Duration] with time-millis or time-micros, and big.Rat with a fixed decimal;
//   - a type that has a text marshaler with a string or an enum, and one that has a
//     binary marshaler with bytes or a fixed, unless its kind fits those already;
//   - a logical type other than decimal with whatever fits the type beneath it;
//   - a slice or map with a union of null and its type, where nil is null;
//   - a pointer with a type that has no null, where nil is an error.
//
// A union of several types, null aside, takes a struct with a pointer field for
// each, named after it: String, Long, Array, or a named type's name. One field is
// set, or none for null.
func ParseCodec[T any](avsc string) (*Codec[T], error) {
	s, err := schema.Parse(avsc)
	if err != nil {
		return nil, mismatch[T]("checking the schema for", err)
	}
	root, err := binder{}.bind(s.Root, reflect.TypeFor[T]())
	if err != nil {
		return nil, mismatch[T]("binding the schema to", err)
	}
	c := &Codec[T]{schema: s, root: root, own: schema.NewResolver(s, s)}
	if root.fields != nil {
		c.split = schema.NewSplitter(s)
	}
	return c, nil
}

// Schema returns the schema's text, as derived or as given.
func (c *Codec[T]) Schema() string {
	if c.schema == nil {
		return ""
	}
	return c.schema.Text
}

// Encode returns a message whose Schema is the codec's and whose ContentType is
// "avro/binary". A tombstone has neither. The payload belongs to the caller;
// Properties and Schedule are not copied. A value that does not fit is [brock.ErrSchema].
//
// Use it for the calls that take plain messages, such as [brock.Log.Publish] and [brock.Topic.PublishAsync].
func (c *Codec[T]) Encode(m Message[T]) (brock.Message, error) {
	out := brock.Message{Key: m.Key, EventTime: m.EventTime, Properties: m.Properties, DedupKey: m.DedupKey, Schedule: m.Schedule}
	var err error
	switch {
	case m.Value != nil:
		out.Schema, out.ContentType = c.Schema(), contentType
		out.Payload, err = c.payload(m.Value)
	case m.Key == "":
		err = errors.New("a nil Value is a tombstone, which needs a Key")
	}
	if err != nil {
		return brock.Message{}, mismatch[T]("encoding", err)
	}
	return out, nil
}

func (c *Codec[T]) payload(v *T) ([]byte, error) {
	if c.root == nil {
		return nil, errZeroCodec
	}
	s := newScratch()
	defer s.release()
	// Encode a copy of the value. Its fields cannot change, so reflect puts them in interfaces without allocating.
	native, err := c.root.encode(s, reflect.ValueOf(*v))
	if err != nil {
		return nil, err
	}
	if c.derived && !s.doubt {
		return c.schema.EncodeChecked(native)
	}
	return c.schema.Encode(native)
}

// Decode returns a message's value, which shares no memory with it, or nil for a
// tombstone. It resolves the payload from m.Schema, or takes it to be of the
// codec's own schema if that is empty. A payload that is malformed, does not
// resolve or does not fit T is [brock.ErrSchema].
//
// The codec remembers up to 64 writers' schemas, or 4 MiB of their text.
func (c *Codec[T]) Decode(m brock.Message) (*T, error) {
	if m.Payload == nil && m.Key != "" {
		return nil, nil
	}
	v := new(T)
	if err := c.decode(&m, reflect.ValueOf(v).Elem()); err != nil {
		return nil, mismatch[T]("decoding", err)
	}
	return v, nil
}

func (c *Codec[T]) decode(m *brock.Message, v reflect.Value) (err error) {
	resolver := c.own
	switch {
	case c.root == nil:
		return errZeroCodec
	case m.Schema != "" && m.Schema != c.schema.Text:
		if resolver, err = c.writers.resolver(c.schema, m.Schema); err != nil {
			return fmt.Errorf("the writer's schema: %w", err)
		}
	case c.split != nil:
		return c.split.Split(m.Payload, func(i int, native any) error { return c.root.fields[i].decodeIn(native, v) })
	}
	native, err := resolver.Borrow(m.Payload)
	if err != nil {
		return err
	}
	return c.root.decode(native, v)
}

func mismatch[T any](doing string, err error) error {
	return fmt.Errorf("%w: %s %s: %w", brock.ErrSchema, doing, reflect.TypeFor[T](), err)
}
