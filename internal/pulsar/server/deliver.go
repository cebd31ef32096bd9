package server

import (
	"cmp"
	"errors"
	"strconv"
	"sync"

	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/record"
)

// clientsFrameSlack is what the Go and Java clients let a frame have beyond the largest message that the server has announced.
const clientsFrameSlack = 10 << 10

// A consumer is one of a connection's. If the server sends it away, it stays in the map until the client has noticed.
type consumer struct {
	conn       *conn
	id         uint64
	member     *fanout.Member
	wantsEpoch bool

	done      chan struct{} // closed when it writes no more
	soughtSeq uint64        // where a seek has put it, or 0; set before done is closed
}

// frameBuffers keeps idle consumers from each holding the memory of their largest write.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// deliver writes messages until the member ends.
func (c *consumer) deliver() {
	defer close(c.done)
	for {
		portion, err := c.member.Take()
		if err != nil {
			c.tellOfEnd(err)
			return
		}
		if portion.Role != fanout.Unchanged {
			c.conn.replies.add(protocol.RoleChanged(c.id, portion.Role == fanout.Active))
		}
		if err := c.write(&portion); err != nil {
			// This is the store's trouble with one message, and the connection's other consumers can go on.
			c.member.Leave()
			c.tellOfEnd(c.conn.caller.Refuse(gateway.Unreadable, err))
			return
		}
	}
}

func (c *consumer) tellOfEnd(why error) {
	if evicted, ok := errors.AsType[*fanout.EvictedError](why); ok {
		c.soughtSeq = evicted.Next
	}
	if !errors.Is(why, fanout.ErrLeft) {
		c.conn.replies.add(protocol.ConsumerClosed(c.id))
	}
}

// write stops at a message that cannot be delivered, and returns why. If the link fails, it ends the connection.
func (c *consumer) write(portion *fanout.Portion) (err error) {
	frames, _ := frameBuffers.Get().(*[]byte)
	*frames = (*frames)[:0]
	var blocks record.Blocks
	for i := 0; i < len(portion.Messages) && err == nil; i++ {
		*frames, err = c.appendFrame(*frames, portion, &portion.Messages[i], &blocks)
	}
	if err := c.conn.link.write(*frames); err != nil {
		c.conn.end(err)
	}
	if cap(*frames) <= 2*limit.CreditBytes {
		frameBuffers.Put(frames)
	}
	return err
}

// appendFrame refuses a frame on which the client would drop its whole connection, and say nothing to the server.
func (c *consumer) appendFrame(frames []byte, portion *fanout.Portion, m *fanout.Message, blocks *record.Blocks) ([]byte, error) {
	d, err := c.deliveryOf(portion, m, blocks)
	if err != nil {
		return frames, err
	}
	extended := d.AppendFrame(frames)
	size, most := len(extended)-len(frames)-protocol.SizeBytes, c.conn.server.MaxMessageBytes+clientsFrameSlack
	if size > most && c.conn.isGoOrJava() {
		return frames, fault.New(fault.ErrTooLarge, "message %d of %s needs a frame of %d bytes, and the client takes %d; raise MaxMessageBytes, or seek past it",
			m.Seq, c.member.Partition(), size, most)
	}
	return extended, nil
}

func (c *consumer) deliveryOf(portion *fanout.Portion, m *fanout.Message, blocks *record.Blocks) (protocol.Delivery, error) {
	l := c.member.Partition()
	var decoded reader.Record
	if err := decoded.Fill(l, &m.Record, blocks); err != nil {
		return protocol.Delivery{}, err
	}
	d := protocol.Delivery{
		Message:  protocol.Message{Key: decoded.Key, Payload: decoded.Payload, Properties: decoded.Properties, EventTime: decoded.EventTime, SequenceID: m.Seq},
		Consumer: c.id, ID: idOf(l, m.Seq), Redelivered: m.Repeats,
		Producer: decoded.Producer, PublishTime: decoded.PublishTime, SchemaVersion: decoded.SchemaVersion,
	}
	if c.wantsEpoch {
		d.Epoch = &portion.Epoch
	}
	d.OrderingKey = cutProperty(d.Properties, record.OrderingKeyProperty)
	foreignVersion := cutProperty(d.Properties, foreignVersionProperty)
	if portion.ForeignSchemas > 0 && len(l.Topic.Schemas()) == 0 {
		version, _ := strconv.Atoi(cmp.Or(foreignVersion, "1")) // any publisher can set the property, so the result is kept in range
		d.SchemaVersion = min(max(version, 1), portion.ForeignSchemas)
	}
	return d, nil
}

func cutProperty(properties map[string]string, name string) string {
	value := properties[name]
	delete(properties, name)
	return value
}
