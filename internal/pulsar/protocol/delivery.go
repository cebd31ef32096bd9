package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Delivery is a message on its way to a consumer.
type Delivery struct {
	Message
	Consumer    uint64
	ID          MessageID
	Redelivered int
	// Epoch is nil unless the consumer has given one.
	Epoch         *uint64
	Producer      string
	PublishTime   time.Time
	SchemaVersion int
}

// A layout has the numbers that the fields of a message have in one of the two kinds of metadata.
type layout struct {
	properties, key, keyIsBase64, eventTime, orderingKey protowire.Number
}

var (
	asWhole   = layout{properties: 4, key: 6, keyIsBase64: 17, eventTime: 12, orderingKey: 18}
	asInBatch = layout{properties: 1, key: 2, keyIsBase64: 6, eventTime: 5, orderingKey: 7}
)

// AppendFrame appends the delivery to buf.
func (d *Delivery) AppendFrame(buf []byte) []byte {
	w := writer{buf}
	frame := w.openSized()
	w.command(kindMessage, d.commandFields)
	w.buf = binary.BigEndian.AppendUint16(w.buf, checksumMagic)
	checked := w.openSized()
	d.content(&w)
	binary.BigEndian.PutUint32(w.buf[checked-crc32.Size:], crc32.Checksum(w.buf[checked:], castagnoli))
	w.closeSized(frame)
	return w.buf
}

func (d *Delivery) commandFields(w *writer) {
	w.uint(1, d.Consumer)
	w.messageID(2, d.ID)
	if d.Redelivered > 0 {
		w.int(3, int64(d.Redelivered))
	}
	if d.Epoch != nil {
		w.uint(5, *d.Epoch)
	}
}

func (d *Delivery) content(w *writer) {
	metadata := w.openSized()
	w.text(1, d.Producer)
	w.uint(2, d.SequenceID)
	w.int(3, d.PublishTime.UnixMilli())
	if d.SchemaVersion > 0 {
		w.schemaVersion(16, d.SchemaVersion)
	}
	if d.Payload == nil {
		w.bool(25, true)
	}
	if isEmptyValue := d.Payload != nil && len(d.Payload) == 0; !isEmptyValue {
		d.fields(w, &asWhole)
		w.closeSized(metadata)
		w.buf = append(w.buf, d.Payload...)
		return
	}

	// The Go client throws a message away as corrupt if nothing follows its metadata, so an empty value goes as a batch of one.
	w.uint(11, 1)
	w.closeSized(metadata)
	single := w.openSized()
	w.uint(3, 0)
	d.fields(w, &asInBatch)
	w.closeSized(single)
}

func (m *Message) fields(w *writer, numbers *layout) {
	for key, value := range m.Properties {
		w.pair(numbers.properties, key, value)
	}
	switch {
	case m.Key == "":
	case utf8.ValidString(m.Key):
		w.text(numbers.key, m.Key)
	default:
		w.text(numbers.key, base64.StdEncoding.EncodeToString([]byte(m.Key)))
		w.bool(numbers.keyIsBase64, true)
	}
	if !m.EventTime.IsZero() {
		w.int(numbers.eventTime, m.EventTime.UnixMilli())
	}
	if m.OrderingKey != "" {
		w.text(numbers.orderingKey, m.OrderingKey)
	}
}
