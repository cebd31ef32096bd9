package remote

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/wire"
)

// A link is one connection that the server has welcomed.
type link struct {
	*wire.Conn
	welcome *wire.Welcome
	opened  time.Time
	try     int      // how many it has taken, with those of the brief links before it
	schemas []string // the topic's, as far as they have come; the receiver's alone
}

// receive returns the next frame that is neither a schema nor a refusal.
func (l *link) receive() (wire.Frame, error) {
	for {
		frame, err := l.Receive(nil)
		if err != nil {
			return nil, err
		}
		switch frame := frame.(type) {
		case *wire.Schema:
			l.schemas = append(l.schemas, frame.Text)
		case *wire.Refusal:
			return nil, &frame.Reason
		default:
			return frame, nil
		}
	}
}

// receiveAll gives each frame to use, until that fails, the connection does, or ctx ends. It then hangs up, and returns why.
func (l *link) receiveAll(ctx context.Context, use func(wire.Frame) error) error {
	defer context.AfterFunc(ctx, func() { l.Close(ctx.Err()) })()
	for {
		frame, err := l.receive()
		if err == nil {
			err = use(frame)
		}
		if err != nil {
			return l.hangUp(err)
		}
	}
}

func (l *link) hangUp(cause error) error {
	l.Close(cause)
	return cause
}

// leave waits until the server has let go of what the connection had. Someone else must be receiving.
func (l *link) leave() {
	l.Send(new(wire.Bye))
	select {
	case <-l.Context().Done():
	case <-time.After(wire.Silence):
	}
}

// A decoder makes records of the messages that came on one link.
type decoder struct {
	topic   string
	schemas []string
	blocks  record.Blocks
}

func (l *link) newDecoder() decoder { return decoder{topic: l.welcome.Topic, schemas: l.schemas} }

// decode fills in a zero Record. It is told how many are about to be decoded, with this one.
func (d *decoder) decode(r *brock.Record, partition int, stored *record.Record, coming int) error {
	var m record.Message
	d.blocks.Coming = coming
	if err := record.Decode(stored.Body, &m, &d.blocks); err != nil || m.SchemaVersion > len(d.schemas) {
		return fault.New(fault.ErrCorrupt, "message %d of partition %d of topic %s cannot be read", stored.Seq, partition, d.topic)
	}
	r.Message = brock.Message{Key: m.Key, Payload: m.Payload, ContentType: m.ContentType, Properties: m.Properties, EventTime: m.EventTime}
	r.Topic, r.ID, r.PublishTime = d.topic, brock.ID{Partition: partition, Seq: stored.Seq}, stored.PublishTime()
	r.Producer, r.SchemaVersion = m.Producer, m.SchemaVersion
	if m.SchemaVersion > 0 {
		r.Schema = d.schemas[m.SchemaVersion-1]
	}
	return nil
}
