package wire

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
)

// mostEncodedBytes is what the messages of one commit may take in a frame. It leaves room for the rest of a Report.
const mostEncodedBytes = limit.RequestBytes - 8<<20

// checkMessages refuses what would not fit a frame. The server holds the rest against the limits of a commit.
func checkMessages(count, encodedBytes int) error {
	switch {
	case count > limit.CommitMessages:
		return fault.New(fault.ErrTooLarge, "%d messages in one commit; the limit is %d", count, limit.CommitMessages)
	case encodedBytes > mostEncodedBytes:
		return fault.New(fault.ErrTooLarge, "the messages of one commit take %d bytes to send; a commit holds up to %d MiB", encodedBytes, limit.CommitBytes>>20)
	}
	return nil
}

// A messageCoder codes the messages of one list. It sends a schema only where that differs from the one before.
type messageCoder struct{ lastSchema string }

func (mc *messageCoder) fields(m *ingest.Message, c *codec.Codec) {
	isTombstone := !c.Reading() && m.Payload == nil
	isScheduled := m.Schedule != nil
	repeatsSchema := m.Schema != "" && m.Schema == mc.lastSchema

	c.Text(1, &m.Key)
	c.Bytes(2, &m.Payload)
	c.Bool(3, &isTombstone)
	c.Text(4, &m.ContentType)
	codec.Map(c, 5, &m.Properties, func(name, value *string, c *codec.Codec) {
		c.Text(1, name)
		c.Text(2, value)
	})
	c.Time(6, &m.EventTime)
	c.Text(7, &m.DedupKey)
	c.Bool(8, &repeatsSchema)
	if !repeatsSchema {
		c.Text(9, &m.Schema)
		mc.lastSchema = m.Schema
	}
	c.Bool(10, &isScheduled)
	if c.Reading() {
		mc.complete(m, isTombstone, isScheduled)
	}
	if isScheduled {
		c.Time(11, &m.Schedule.At)
		c.Text(12, &m.Schedule.Cron)
		c.Text(13, &m.Schedule.Name)
	}
}

// complete sets what a field that is absent cannot say.
func (mc *messageCoder) complete(m *ingest.Message, isTombstone, isScheduled bool) {
	m.Schema = mc.lastSchema
	if m.Payload == nil && !isTombstone {
		m.Payload = []byte{}
	}
	if isScheduled {
		m.Schedule = new(ingest.Schedule)
	}
}

func emissionFields(c *codec.Codec, tag codec.Tag, emissions *[]ingest.Emission, most int) {
	var coder messageCoder
	list(c, tag, emissions, most, func(e *ingest.Emission, c *codec.Codec) {
		coder.fields(&e.Message, c)
		c.Text(31, &e.Topic) // the numbers before it are left for messages
	})
}

// MeasureEmissions returns what those of one delivery take in a Report, and refuses them if no server would read that.
func MeasureEmissions(emissions []ingest.Emission) (bytes int, err error) {
	bytes = len(codec.Append(nil, func(c *codec.Codec) { emissionFields(c, 1, &emissions, 0) }))
	// Tiny ones count as more, so that limit.CreditBytes also bounds how many a Report has.
	const leastBytes = 16
	return max(bytes, leastBytes*len(emissions)), checkMessages(len(emissions), bytes)
}

// storedFields codes a message that is on its way to a client. Its body stays as the store has it, so the server decodes nothing.
func storedFields(c *codec.Codec, partition *int, r *record.Record) {
	if !c.Reading() {
		r = &record.Record{Seq: r.Seq, Time: r.PublishNanos(), Body: r.Body}
	}
	codec.Int(c, 1, partition)
	c.Uint(2, &r.Seq)
	codec.Int(c, 3, &r.Time)
	c.Bytes(4, &r.Body)
}

// Records are messages for a client that is Following, all of one partition and in order.
type Records struct {
	Partition int
	Records   []record.Record
}

func (*Records) kind() kind { return kindRecords }

func (f *Records) fields(c *codec.Codec) {
	codec.Int(c, 1, &f.Partition)
	list(c, 2, &f.Records, limit.Credit, func(r *record.Record, c *codec.Codec) { storedFields(c, new(int), r) })
}
