package record

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"github.com/brock/brock/internal/codec"
)

// The properties that a scheduled message gains as it enters the log.
const (
	scheduleName = "brock.schedule.name"
	scheduleDue  = "brock.schedule.due"
)

// Never is later than any time at which a message can be due.
const Never = math.MaxInt64

// A Turn is a scheduled message's place in the order of release.
type Turn struct {
	Due    int64  // in nanoseconds since 1970
	Number uint64 // counts the messages that the topic has had scheduled, so that equal times keep their order
}

// Compare orders turns, soonest first.
func (t Turn) Compare(other Turn) int {
	if t.Due != other.Due {
		return cmp.Compare(t.Due, other.Due)
	}
	return cmp.Compare(t.Number, other.Number)
}

// Scheduled is a message that waits for its time, still encoded. Its slices are parts of Encoded.
type Scheduled struct {
	Turn
	Name, Cron []byte
	NotBefore  int64 // the start that was given with Cron, or 0
	// Pinned says that it goes to Partition, whatever its key.
	Pinned    bool
	Partition int
	Body      []byte // of the message
	Encoded   []byte
}

const (
	// One of these starts a scheduled message. No other starts so, which lets a salvage tell them apart.
	scheduledMark, pinnedMark = 0xfe, 0xfd
	// The turn has a fixed size, as it is known only under the lock, and filled in then.
	dueAt, numberAt, turnEnd = 1, 9, 17
)

// AppendSchedule appends the start of a scheduled message, with no turn. The message's body is to follow.
func AppendSchedule(buf []byte, name, cron string, notBefore int64) []byte {
	buf = append(buf, scheduledMark)
	buf = append(buf, make([]byte, turnEnd-dueAt)...)
	buf = appendText(buf, name)
	buf = appendText(buf, cron)
	return binary.AppendVarint(buf, notBefore)
}

// AppendPinnedSchedule is AppendSchedule for a message whose partition has been chosen. It has no name and no cron.
func AppendPinnedSchedule(buf []byte, partition int) []byte {
	buf = append(buf, pinnedMark)
	buf = append(buf, make([]byte, turnEnd-dueAt)...)
	return binary.AppendVarint(buf, int64(partition))
}

// SetTurn fills in the turn of an encoded scheduled message.
func SetTurn(encoded []byte, t Turn) {
	binary.LittleEndian.PutUint64(encoded[dueAt:], uint64(t.Due))
	binary.LittleEndian.PutUint64(encoded[numberAt:], t.Number)
}

// ParseScheduled decodes a scheduled message, apart from its body.
func ParseScheduled(encoded []byte) (Scheduled, error) {
	if len(encoded) < turnEnd || encoded[0] != scheduledMark && encoded[0] != pinnedMark {
		return Scheduled{}, codec.ErrMalformed
	}
	s := Scheduled{Encoded: encoded, Pinned: encoded[0] == pinnedMark}
	s.Due = int64(binary.LittleEndian.Uint64(encoded[dueAt:]))
	s.Number = binary.LittleEndian.Uint64(encoded[numberAt:])
	rest := codec.NewReader(encoded[turnEnd:])
	if s.Pinned {
		s.Partition = rest.Int()
	} else {
		s.Name = rest.Bytes()
		s.Cron = rest.Bytes()
		s.NotBefore = rest.Int64()
	}
	s.Body = rest.Rest()
	rest.Require(0 < s.Number && s.Number <= MaxSeq && s.Due < Never && s.Partition >= 0)
	return s, rest.Err()
}

// Released returns the body with which the message enters the log.
func (s *Scheduled) Released(name string) ([]byte, error) {
	var m Message
	if err := Decode(s.Body, &m, new(Blocks)); err != nil {
		return nil, err
	}
	if m.Properties == nil {
		m.Properties = map[string]string{}
	}
	m.Properties[scheduleName] = name
	m.Properties[scheduleDue] = time.Unix(0, s.Due).UTC().Format(time.RFC3339Nano)
	const roomForProperties = 96
	return AppendBody(make([]byte, 0, len(s.Encoded)+roomForProperties), &m), nil
}
