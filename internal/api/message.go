package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/msgfile"
	"github.com/brock/brock/internal/strictjson"
)

// Text is any bytes. In JSON it is a string if it is UTF-8, and otherwise {"base64": "..."}.
type Text string

type encodedText struct {
	Base64 *[]byte `json:"base64"`
}

// MarshalJSON also takes base64 for text that is mostly control characters, which would grow sixfold.
func (t Text) MarshalJSON() ([]byte, error) {
	raw, controls := []byte(t), 0
	for _, b := range raw {
		if b < ' ' && b != '\n' && b != '\t' && b != '\r' {
			controls++
		}
	}
	if !utf8.Valid(raw) || controls > 16+len(raw)/16 {
		return json.Marshal(encodedText{&raw})
	}
	var out bytes.Buffer
	err := NewEncoder(&out).Encode(string(t))
	return out.Bytes(), err
}

// UnmarshalJSON refuses a string that is not Unicode, which package json would silently change.
func (t *Text) UnmarshalJSON(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New(`a string is not UTF-8; give such bytes as {"base64": "..."}`)
	}
	if half, _ := strictjson.LoneSurrogate(data); half != nil {
		return fmt.Errorf(`%s is half of a surrogate pair; give such bytes as {"base64": "..."}`, half)
	}
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(&encoded); err != nil || encoded.Base64 == nil {
		return errors.New(`text must be a string, or {"base64": "..."} in standard base64 with padding`)
	}
	*t = Text(*encoded.Base64)
	return nil
}

// EventTime is RFC 3339 or, outside the years that that can spell, "@" and seconds since 1970.
type EventTime struct{ At time.Time }

// IsZero reports whether there is no event time.
func (t EventTime) IsZero() bool { return t.At.IsZero() }

// MarshalText takes any time, so that one odd message cannot make its topic unreadable.
func (t EventTime) MarshalText() ([]byte, error) { return []byte(msgfile.FormatTime(t.At)), nil }

// UnmarshalText reads a time as a file's are read.
func (t *EventTime) UnmarshalText(text []byte) (err error) {
	t.At, err = msgfile.ParseTime(string(text))
	return err
}

// Property is one of a message's properties. They are a list, since a name may be no JSON string.
type Property struct {
	Name  Text `json:"name"`
	Value Text `json:"value"`
}

// Message is [brock.Message].
type Message struct {
	Key     Text  `json:"key,omitempty"`
	Payload *Text `json:"payload,omitempty"`
	// Tombstone stands for a nil payload, so that leaving one out never deletes a key.
	Tombstone   bool       `json:"tombstone,omitempty"`
	ContentType Text       `json:"contentType,omitempty"`
	Properties  []Property `json:"properties,omitempty"`
	EventTime   EventTime  `json:"eventTime,omitzero"`
	DedupKey    Text       `json:"dedupKey,omitempty"`
	Schedule    *Schedule  `json:"schedule,omitempty"`
}

// MessageOf leaves out the schema.
func MessageOf(m brock.Message) Message {
	wire := Message{Key: Text(m.Key), Tombstone: m.Payload == nil, ContentType: Text(m.ContentType), EventTime: EventTime{m.EventTime}, DedupKey: Text(m.DedupKey)}
	wire.Schedule = ScheduleOf(m.Schedule)
	if m.Payload != nil {
		wire.Payload = new(Text(m.Payload))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		wire.Properties = append(wire.Properties, Property{Text(name), Text(m.Properties[name])})
	}
	return wire
}

// Brock undoes MessageOf.
func (m Message) Brock() brock.Message {
	native := brock.Message{Key: string(m.Key), ContentType: string(m.ContentType), EventTime: m.EventTime.At, DedupKey: string(m.DedupKey)}
	native.Schedule = m.Schedule.Brock()
	if m.Payload != nil {
		native.Payload = []byte(*m.Payload)
	}
	if len(m.Properties) > 0 {
		native.Properties = make(map[string]string, len(m.Properties))
	}
	for _, p := range m.Properties {
		native.Properties[string(p.Name)] = string(p.Value)
	}
	return native
}

// ID is [brock.ID].
type ID struct {
	Partition int    `json:"partition"`
	Seq       uint64 `json:"seq"`
}

// Record is [brock.Record].
type Record struct {
	ID
	Message
	PublishTime   time.Time `json:"publishTime"`
	Producer      string    `json:"producer,omitempty"`
	SchemaVersion int       `json:"schemaVersion,omitempty"`
	// Size is that of the whole payload.
	Size int `json:"size"`
	// JSON is an Avro payload as plain JSON, under [View.JSON]. It is in a string so that long numbers keep their digits.
	JSON string `json:"json,omitempty"`
	// Cut says that Payload or JSON was shortened to [View.Cut].
	Cut bool `json:"cut,omitempty"`
	// CutJSON says that the payload that was shortened is valid JSON as a whole.
	CutJSON bool `json:"cutJson,omitempty"`
}

// View says how to show records. The zero View gives them as they are stored.
type View struct {
	// JSON fills in [Record.JSON].
	JSON bool
	// Cut, if positive, is the most bytes to give of each payload.
	Cut int
}

// Batch is the body of Publish. It is stored whole or not at all.
type Batch struct {
	// MQType, if it is a broker's, sends the batch through that topic's egress queue.
	MQType string `json:"mqType,omitempty"`
	// Schema is the one that the payloads were written with, or empty for the topic's latest.
	Schema   string    `json:"schema,omitempty"`
	Messages []Message `json:"messages"`
}

// Published answers Publish.
type Published struct {
	Topic string `json:"topic"`
	// IDs has one for each message. That of a scheduled message is zero, as it has no place in the log yet.
	IDs       []ID      `json:"ids"`
	Scheduled []Booking `json:"scheduled,omitempty"`
}

// Peeked answers Peek.
type Peeked struct {
	Topic   string   `json:"topic"`
	Heads   []uint64 `json:"heads"`
	Records []Record `json:"records"`
}

// Count answers Redrive, Discard and Unschedule.
type Count struct {
	Count int `json:"count"`
}

// Schema is one version of a topic's schema. RegisterSchema takes one with no Version.
type Schema struct {
	Version int    `json:"version,omitempty"`
	Schema  string `json:"schema"`
}
