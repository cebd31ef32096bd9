package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/limit"
)

const (
	// maxEscape is the most that JSON makes of one byte.
	maxEscape = 6
	// valueSlack leaves room for the white space and the punctuation around a value.
	valueSlack = 1 << 20
)

// A Publication is a [Batch] that has been read, with its messages as Publish takes them.
type Publication struct {
	MQType   string
	Messages []brock.Message
}

// ReadBatch reads a [Batch]. It stops at the first thing that passes a limit on one publish,
// so a request that is refused costs no more memory than one that is taken.
// maxMessageBytes is as [brock.Log.Options] gives it.
func ReadBatch(body io.Reader, maxMessageBytes int) (Publication, error) {
	r := newBatchReader(body, maxMessageBytes)
	var batch Publication
	var schema string
	err := r.document(func(name string) error {
		switch name {
		case "mqtype":
			return r.Decode(&batch.MQType)
		case "schema":
			return r.Decode(&schema)
		case "messages":
			return r.messages(errUnknownField, func(*brock.Message) {})
		}
		return errUnknownField(name)
	})
	batch.Messages = r.read
	for i := range batch.Messages {
		batch.Messages[i].Schema = schema
	}
	return batch, err
}

// ReadEmits is ReadBatch for [Emits]. An empty body has none.
func ReadEmits(body io.Reader, maxMessageBytes int) (emissions []brock.Emission, err error) {
	r := newBatchReader(body, maxMessageBytes)
	if _, err := r.source.from.Peek(1); err != nil {
		return nil, nil // whoever reads the rest of the body meets any other error
	}
	var topic, schema string
	member := func(name string) error {
		switch name {
		case "topic":
			return r.field(&topic)
		case "schema":
			return r.field(&schema)
		}
		return errUnknownField(name)
	}
	err = r.document(func(name string) error {
		if name != "emits" {
			return errUnknownField(name)
		}
		emissions = nil
		return r.messages(member, func(m *brock.Message) {
			m.Schema = schema
			emissions = append(emissions, brock.Emission{Topic: topic, Message: *m})
			topic, schema = "", ""
		})
	})
	return emissions, err
}

type batchReader struct {
	walker
	source          *fencedReader
	maxMessageBytes int

	read        []brock.Message
	commitBytes int // of those
}

func newBatchReader(body io.Reader, maxMessageBytes int) *batchReader {
	if maxMessageBytes == brock.Unlimited {
		maxMessageBytes = limit.CommitBytes
	}
	r := &batchReader{source: &fencedReader{from: bufio.NewReader(body)}, maxMessageBytes: maxMessageBytes}
	r.walker = walker{json.NewDecoder(r.source)}
	return r
}

// document reads the whole body as one object. member must read each value.
func (r *batchReader) document(member func(name string) error) error {
	isNull := r.More() && startsWithNull(r.Buffered())
	switch err := r.object(member); {
	case errors.Is(err, brock.ErrTooLarge) || errors.Is(err, brock.ErrInvalid):
		return err
	case err != nil:
		return fmt.Errorf("%w: the body is not the JSON that this route takes: %.200s", brock.ErrInvalid, err.Error())
	case isNull:
		// jq prints null for a missing field, so this is probably a script's mistake.
		return fmt.Errorf("%w: the body is null, and must be a JSON object", brock.ErrInvalid)
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the body goes on after its JSON value", brock.ErrInvalid)
	}
	return nil
}

// messages reads a list, in place of any before it. other must read the members that a [Message] lacks, and each follows every message.
func (r *batchReader) messages(other func(name string) error, each func(*brock.Message)) error {
	r.read, r.commitBytes = nil, 0
	return r.array(func() error {
		if err := r.message(other); err != nil {
			return err
		}
		each(&r.read[len(r.read)-1])
		return nil
	})
}

// startsWithNull reports whether the next value can only be null.
func startsWithNull(next io.Reader) bool {
	var first [1]byte
	_, err := next.Read(first[:])
	return err == nil && first[0] == 'n'
}

func errUnknownField(name string) error { return fmt.Errorf("unknown field %.40q", name) }

// index returns the place in the batch of the message that is being read.
func (r *batchReader) index() int { return len(r.read) }

func (r *batchReader) message(other func(name string) error) error {
	if r.index() == limit.CommitMessages {
		return fmt.Errorf("%w: more than %d messages in one commit, which is the limit", brock.ErrTooLarge, limit.CommitMessages)
	}
	var wire Message
	var properties propertySet
	err := r.object(func(name string) error {
		switch name {
		case "key":
			return r.field(&wire.Key)
		case "payload":
			return r.field(&wire.Payload)
		case "tombstone":
			return r.field(&wire.Tombstone)
		case "contenttype":
			return r.field(&wire.ContentType)
		case "eventtime":
			return r.field(&wire.EventTime)
		case "dedupkey":
			return r.field(&wire.DedupKey)
		case "schedule":
			return r.schedule(&wire.Schedule)
		case "properties":
			properties = propertySet{}
			err := r.array(func() error { return r.property(&properties) })
			if errors.Is(err, errShape) {
				return fmt.Errorf(`"properties" must be a list of {"name", "value"}: %w`, err)
			}
			return err
		}
		return other(name)
	})
	if err != nil {
		return err
	}
	if wire.Tombstone == (wire.Payload != nil) {
		return fmt.Errorf(`%w: message %d needs either "payload" or "tombstone"`, brock.ErrInvalid, r.index())
	}

	m := wire.Brock()
	m.Properties = properties.values
	size := len(m.Key) + len(m.Payload) + properties.bytes
	if size > r.maxMessageBytes {
		return fmt.Errorf("%w: message %d is %d bytes; %s", brock.ErrTooLarge, r.index(), size, r.messageLimit())
	}
	r.commitBytes += len(m.ContentType)
	if m.Schedule != nil {
		r.commitBytes += len(m.Schedule.Cron) + len(m.Schedule.Name)
	}
	if err := r.checkCommit(size); err != nil {
		return err
	}
	r.commitBytes += size
	r.read = append(r.read, m)
	return nil
}

// schedule reads a message's schedule. As elsewhere, null stands for none, and an unknown field is refused.
func (r *batchReader) schedule(into **Schedule) error {
	var text json.RawMessage
	if err := r.field(&text); err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	return d.Decode(into)
}

// A propertySet is the properties of one message so far.
type propertySet struct {
	values map[string]string
	bytes  int
}

func (r *batchReader) property(set *propertySet) error {
	var p Property
	err := r.object(func(name string) error {
		switch name {
		case "name":
			return r.field(&p.Name)
		case "value":
			return r.field(&p.Value)
		}
		return errUnknownField(name)
	})
	if err != nil {
		return err
	}
	if _, repeated := set.values[string(p.Name)]; repeated {
		return fmt.Errorf("%w: message %d gives a property twice", brock.ErrInvalid, r.index())
	}
	set.bytes += len(p.Name) + len(p.Value)
	if set.bytes > r.maxMessageBytes {
		return r.errMessageTooLarge()
	}
	if set.values == nil {
		set.values = map[string]string{}
	}
	set.values[string(p.Name)] = string(p.Value)
	return r.checkCommit(set.bytes)
}

// field reads one value of a message. It gives up on a value that is too long to spell anything within the limits.
func (r *batchReader) field(into any) error {
	longest := int64(max(min(r.maxMessageBytes, limit.CommitBytes), limit.FieldBytes))
	r.source.fence = r.InputOffset() + maxEscape*longest + valueSlack
	err := r.Decode(into)
	r.source.fence = 0
	if errors.Is(err, errFence) {
		return r.errMessageTooLarge()
	}
	return err
}

// checkCommit refuses the batch if that many more bytes would not fit in it.
func (r *batchReader) checkCommit(more int) error {
	if r.commitBytes+more > limit.CommitBytes {
		return fmt.Errorf("%w: the messages of one commit pass the limit of %d bytes (%d MiB)", brock.ErrTooLarge, limit.CommitBytes, limit.CommitBytes>>20)
	}
	return nil
}

func (r *batchReader) errMessageTooLarge() error {
	return fmt.Errorf("%w: message %d is over its limit; %s", brock.ErrTooLarge, r.index(), r.messageLimit())
}

func (r *batchReader) messageLimit() string {
	if r.maxMessageBytes == limit.CommitBytes {
		return fmt.Sprintf("one commit takes %d bytes (%d MiB)", limit.CommitBytes, limit.CommitBytes>>20)
	}
	return fmt.Sprintf("MaxMessageBytes is %d", r.maxMessageBytes)
}

var errFence = errors.New("a value is too long")

// A fencedReader fails once it has been read up to its fence, if it has one.
type fencedReader struct {
	from          *bufio.Reader
	offset, fence int64
}

func (r *fencedReader) Read(p []byte) (int, error) {
	if r.fence != 0 && r.offset >= r.fence {
		return 0, errFence
	}
	n, err := r.from.Read(p)
	r.offset += int64(n)
	return n, err
}
