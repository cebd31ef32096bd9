package protocol

// Each of these functions returns a whole frame. Where one takes a Failure, nil means success.

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Version is the highest of the protocol that is spoken.
const Version = 19

// NoRequest stands for the request in a command that answers none.
const NoRequest = math.MaxUint64

// command appends the sized part of a frame that holds its command.
func (w *writer) command(k kind, fields func(*writer)) {
	sized := w.openSized()
	w.uint(1, uint64(k))
	start := w.open(k)
	fields(w)
	w.close(start)
	w.closeSized(sized)
}

func frameOf(k kind, fields func(*writer)) []byte {
	const roomForMost = 64
	w := writer{make([]byte, 0, roomForMost)}
	frame := w.openSized()
	w.command(k, fields)
	w.closeSized(frame)
	return w.buf
}

// Connected answers Connect.
func Connected(software string, clientVersion, maxMessageBytes int) []byte {
	return frameOf(kindConnected, func(w *writer) {
		w.text(1, software)
		w.int(2, int64(min(clientVersion, Version)))
		w.int(3, int64(maxMessageBytes))
	})
}

// AskForPong is a ping.
func AskForPong() []byte { return frameOf(kindPing, func(*writer) {}) }

// AnswerPing is a pong.
func AnswerPing() []byte { return frameOf(kindPong, func(*writer) {}) }

// Done answers the requests that have no response of their own, and those whose response cannot carry a failure.
func Done(request uint64, f *Failure) []byte {
	if f == nil {
		return frameOf(kindSuccess, func(w *writer) { w.uint(1, request) })
	}
	return frameOf(kindError, func(w *writer) {
		w.uint(1, request)
		f.write(w, 2)
	})
}

// Refuse returns the failure in the response that the client is waiting for.
func (c *LeftOut) Refuse(f *Failure) []byte {
	codeField := protowire.Number(4)
	switch c.kind {
	case kindWatchTopics, kindCloseTopicWatch, kindConnectCoordinator: // the Go client overlooks an error in the coordinator's own response
		return Done(c.request, f)
	case kindConsumerStats:
		codeField = 2
	}
	return frameOf(c.kind+1, func(w *writer) {
		w.uint(1, c.request)
		f.write(w, codeField)
	})
}

// HereItIs answers Lookup. The client is told to keep to the address that it has, which alone is known to be good from where it is.
func HereItIs(request uint64, hostPort string) []byte {
	const connect = 1
	return frameOf(kindLookupResponse, func(w *writer) {
		w.text(1, "pulsar://"+hostPort)
		w.text(2, "pulsar+ssl://"+hostPort)
		w.uint(3, connect)
		w.uint(4, request)
		w.bool(5, true)
		w.bool(8, true)
	})
}

// PartitionCount answers CountPartitions. The count is 0 for a topic that is not partitioned.
func PartitionCount(request uint64, count int, f *Failure) []byte {
	return frameOf(kindPartitionsResponse, func(w *writer) {
		w.int(1, int64(count))
		w.uint(2, request)
		w.bool(3, f != nil)
		if f != nil {
			f.write(w, 4)
		}
	})
}

// TopicList answers ListTopics. The client matches its pattern itself.
func TopicList(request uint64, topics []string) []byte {
	return frameOf(kindTopicsResponse, func(w *writer) {
		w.uint(1, request)
		for _, topic := range topics {
			w.text(2, topic)
		}
	})
}

// SchemaFound answers GetSchema.
func SchemaFound(request uint64, s *Schema, version int, f *Failure) []byte {
	return frameOf(kindGetSchemaResponse, func(w *writer) {
		w.uint(1, request)
		if f != nil {
			f.write(w, 2)
			return
		}
		w.text(4, s.Encode())
		w.schemaVersion(5, version)
	})
}

// SchemaAdded answers AddSchema.
func SchemaAdded(request uint64, version int, f *Failure) []byte {
	return frameOf(kindAddSchemaResponse, func(w *writer) {
		w.uint(1, request)
		if f != nil {
			f.write(w, 2)
			return
		}
		w.schemaVersion(4, version)
	})
}

// schemaVersion takes one that counts from 1, or 0 for none. On the wire it counts from 0, in eight bytes, and none is empty.
func (w *writer) schemaVersion(number protowire.Number, version int) {
	start := w.open(number)
	if version > 0 {
		w.buf = binary.BigEndian.AppendUint64(w.buf, uint64(version-1))
	}
	w.close(start)
}

func (r *reader) schemaVersion() int {
	if len(r.bytes) != 8 || int64(binary.BigEndian.Uint64(r.bytes)) < 0 {
		return 0
	}
	return int(min(binary.BigEndian.Uint64(r.bytes), math.MaxInt32-1)) + 1
}

// ProducerOpened answers OpenProducer.
type ProducerOpened struct {
	Request uint64
	Name    string
	// LastSequenceID is -1 for none.
	LastSequenceID int64
	SchemaVersion  int
	// TopicEpoch is sent even if it is 0, since a client gives it back and so shows that it has been open before.
	TopicEpoch uint64
	// Waits says that a second answer follows when the topic is free.
	Waits bool
}

// Frame encodes it.
func (p *ProducerOpened) Frame() []byte {
	return frameOf(kindProducerSuccess, func(w *writer) {
		w.uint(1, p.Request)
		w.text(2, p.Name)
		w.int(3, p.LastSequenceID)
		w.schemaVersion(4, p.SchemaVersion)
		if !p.Waits {
			w.uint(5, p.TopicEpoch)
		}
		w.bool(6, !p.Waits)
	})
}

// Receipt says that the messages are stored, and gives the ID of the first.
func (c *Send) Receipt(first MessageID) []byte {
	return frameOf(kindSendReceipt, func(w *writer) {
		w.uint(1, c.Producer)
		w.uint(2, c.SequenceID)
		w.messageID(3, first)
		w.uint(4, c.HighestSequenceID)
	})
}

// ProducerClosed has the client open a producer again.
func ProducerClosed(producer uint64) []byte { return closed(kindCloseProducer, producer) }

// ConsumerClosed has the client drop what it has fetched, and subscribe again.
func ConsumerClosed(consumer uint64) []byte { return closed(kindCloseConsumer, consumer) }

func closed(k kind, id uint64) []byte {
	return frameOf(k, func(w *writer) {
		w.uint(1, id)
		w.uint(2, NoRequest)
	})
}

// Acked answers an Ack that has a Request.
func Acked(consumer, request uint64, f *Failure) []byte {
	return frameOf(kindAckResponse, func(w *writer) {
		w.uint(1, consumer)
		if f != nil {
			f.write(w, 4)
		}
		w.uint(6, request)
	})
}

// RoleChanged tells a consumer of a Failover subscription whether it is the active one.
func RoleChanged(consumer uint64, isActive bool) []byte {
	return frameOf(kindActiveConsumerChange, func(w *writer) {
		w.uint(1, consumer)
		w.bool(2, isActive)
	})
}

// LastID answers GetLastID.
func LastID(request uint64, last, ackedThrough MessageID) []byte {
	return frameOf(kindLastIDResponse, func(w *writer) {
		w.messageID(1, last)
		w.uint(2, request)
		w.messageID(3, ackedThrough)
	})
}
