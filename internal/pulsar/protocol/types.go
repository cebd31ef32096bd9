package protocol

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A kind is the type of a command. It is also the number of the field that holds the command.
type kind = protowire.Number

const (
	kindConnect              kind = 2
	kindConnected            kind = 3
	kindSubscribe            kind = 4
	kindProducer             kind = 5
	kindSend                 kind = 6
	kindSendReceipt          kind = 7
	kindMessage              kind = 9
	kindAck                  kind = 10
	kindFlow                 kind = 11
	kindUnsubscribe          kind = 12
	kindSuccess              kind = 13
	kindError                kind = 14
	kindCloseProducer        kind = 15
	kindCloseConsumer        kind = 16
	kindProducerSuccess      kind = 17
	kindPing                 kind = 18
	kindPong                 kind = 19
	kindRedeliver            kind = 20
	kindPartitions           kind = 21
	kindPartitionsResponse   kind = 22
	kindLookup               kind = 23
	kindLookupResponse       kind = 24
	kindConsumerStats        kind = 25
	kindSeek                 kind = 28
	kindLastID               kind = 29
	kindLastIDResponse       kind = 30
	kindActiveConsumerChange kind = 31
	kindTopics               kind = 32
	kindTopicsResponse       kind = 33
	kindGetSchema            kind = 34
	kindGetSchemaResponse    kind = 35
	kindAckResponse          kind = 38
	kindAddSchema            kind = 39
	kindAddSchemaResponse    kind = 40
	// From kindNewTransaction to kindConnectCoordinator, each request of a transaction has an even number, and its response the next.
	kindNewTransaction     kind = 50
	kindConnectCoordinator kind = 62
	kindWatchTopics        kind = 64
	kindCloseTopicWatch    kind = 67
)

// A Code is a ServerError. Clients decide by it whether to try again.
type Code uint64

// The codes that are sent.
const (
	PersistenceError    Code = 2
	AuthenticationError Code = 3
	AuthorizationError  Code = 4
	ConsumerBusy        Code = 5
	ServiceNotReady     Code = 6
	QuotaExceeded       Code = 8 // ProducerBlockedQuotaExceededException
	TopicNotFound       Code = 11
	ConsumerNotFound    Code = 13
	ProducerBusy        Code = 16
	IncompatibleSchema  Code = 18
	ConsumerAssignError Code = 19
	NotAllowed          Code = 22
	ProducerFenced      Code = 25
)

// A Failure is an error as a client gets it.
type Failure struct {
	Code Code
	Text string
}

// write puts the text in the field after that of the code, where every command has it.
func (f *Failure) write(w *writer, codeField protowire.Number) {
	w.uint(codeField, uint64(f.Code))
	w.text(codeField+1, f.Text)
}

// A MessageID is a MessageIdData. Both numbers are -1 for the earliest message or none, and math.MaxInt64 for the latest.
type MessageID struct {
	Ledger, Entry int64
	// BatchIndex is the place of a message in the batch that its producer sent, or 0. It is never written.
	BatchIndex int
	// Pending says that an ack leaves some of a batch unacked.
	Pending bool
}

// NoMessage is the ID in a receipt that can name none.
var NoMessage = MessageID{Ledger: -1, Entry: -1}

func (r *reader) messageID() (id MessageID) {
	for f := r.nested(); f.next(); {
		switch f.number {
		case 1:
			id.Ledger = f.int64()
		case 2:
			id.Entry = f.int64()
		case 4:
			id.BatchIndex = max(f.int32(), 0)
		case 5:
			id.Pending = id.Pending || f.bool() || slices.ContainsFunc(f.bytes, func(packed byte) bool { return packed != 0 })
		}
	}
	return id
}

// messageID leaves the batch index out. The Go client then takes it for 0 and the C++ one for -1, as each does for a message that it is sent.
func (w *writer) messageID(number protowire.Number, id MessageID) {
	start := w.open(number)
	w.int(1, id.Ledger)
	w.int(2, id.Entry)
	w.close(start)
}

// A SchemaType is one of Pulsar's kinds of schema.
type SchemaType int

// The types that are treated apart.
const (
	SchemaNone        SchemaType = 0
	SchemaAvro        SchemaType = 4
	SchemaAutoConsume SchemaType = 21
)

// String returns the name that the admin API has for it.
func (t SchemaType) String() string {
	names := [...]string{
		"NONE", "STRING", "JSON", "PROTOBUF", "AVRO", "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE", "DATE", "TIME", "TIMESTAMP",
		"KEY_VALUE", "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE",
	}
	if t < 0 || int(t) >= len(names) {
		return "UNKNOWN"
	}
	return names[t]
}

// A Schema is one version. The zero value stands for plain bytes.
type Schema struct {
	Name       string
	Type       SchemaType
	Data       string
	Properties map[string]string
}

// IsBytes reports whether the schema says nothing of the messages.
func (s *Schema) IsBytes() bool { return s.Type <= SchemaNone || s.Type == SchemaAutoConsume }

func (r *reader) schema() (s Schema) {
	for f := r.nested(); f.next(); {
		switch f.number {
		case 1:
			s.Name = f.text()
		case 3:
			s.Data = f.text()
		case 4:
			s.Type = SchemaType(f.int32())
		case 5:
			f.addPair(&s.Properties)
		}
	}
	return s
}

// Encode returns the same text for equal schemas. It is stored.
func (s *Schema) Encode() string {
	var w writer
	w.text(1, s.Name)
	w.text(3, s.Data)
	w.int(4, int64(s.Type))
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		w.pair(5, key, s.Properties[key])
	}
	return string(w.buf)
}

// DecodeSchema undoes Encode.
func DecodeSchema(encoded string) (Schema, error) {
	r := newReader(nil)
	r.bytes = []byte(encoded)
	s := r.schema()
	return s, r.err("a schema")
}
