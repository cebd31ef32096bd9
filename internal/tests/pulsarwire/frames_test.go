package pulsarwire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The types of command, from PulsarApi.proto. Each is also the number of the field that holds the command.
const (
	cmdConnect         = 2
	cmdConnected       = 3
	cmdSubscribe       = 4
	cmdProducer        = 5
	cmdSend            = 6
	cmdSendReceipt     = 7
	cmdMessage         = 9
	cmdAck             = 10
	cmdFlow            = 11
	cmdUnsubscribe     = 12
	cmdSuccess         = 13
	cmdError           = 14
	cmdCloseProducer   = 15
	cmdCloseConsumer   = 16
	cmdProducerSuccess = 17
	cmdPing            = 18
	cmdPong            = 19
	cmdRedeliver       = 20
	cmdGetLastID       = 29
	cmdLastID          = 30
	cmdActiveChange    = 31
	cmdAckResponse     = 38
)

// The values of ServerError.
const (
	authenticationError = 3
	authorizationError  = 4
	consumerBusy        = 5
	serviceNotReady     = 6
	quotaExceeded       = 8
	producerBusy        = 16
	consumerAssignError = 19
	notAllowed          = 22
	producerFenced      = 25
)

// The types of subscription.
const (
	exclusive = iota
	shared
	failover
	keyShared
)

// The access modes of a producer.
const (
	accessShared = iota
	accessExclusive
	accessWait
	accessFencing
)

// The numbers of the optional fields that tests set.
const (
	subscribePriority      = 7
	subscribeDurable       = 8
	subscribeReadCompacted = 11
	subscribeKeySharedMeta = 17
	subscribeEpoch         = 19

	producerName       = 4
	producerAccess     = 10
	producerTopicEpoch = 11

	metadataProperties       = 4
	metadataKey              = 6
	metadataCompression      = 8
	metadataUncompressedSize = 9
	metadataBatchCount       = 11
	metadataEventTime        = 12
	metadataDeliverAt        = 19
)

const checksumMagic = "\x0e\x01"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fields is a protobuf message to be sent. A value is a number, a bool, a string, a message, or a slice of messages.
type fields map[protowire.Number]any

func (f fields) with(more ...fields) fields {
	all := maps.Clone(f)
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

func (f fields) encode() (b []byte) {
	for _, number := range slices.Sorted(maps.Keys(f)) {
		b = appendField(b, number, f[number])
	}
	return b
}

func appendField(b []byte, number protowire.Number, value any) []byte {
	switch v := value.(type) {
	case int64:
		return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(v))
	case int:
		return appendField(b, number, int64(v))
	case bool:
		return appendField(b, number, int64(protowire.EncodeBool(v)))
	case string:
		return protowire.AppendString(protowire.AppendTag(b, number, protowire.BytesType), v)
	case fields:
		return appendField(b, number, string(v.encode()))
	case []fields:
		for _, each := range v {
			b = appendField(b, number, each)
		}
		return b
	}
	panic(fmt.Sprintf("a field cannot be a %T", value))
}

// parsed is a protobuf message that has arrived. Of a repeated field it keeps the last.
type parsed struct {
	numbers map[protowire.Number]int64
	texts   map[protowire.Number]string
}

func parse(b []byte) parsed {
	p := parsed{map[protowire.Number]int64{}, map[protowire.Number]string{}}
	for len(b) > 0 {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			panic(fmt.Sprintf("the server has sent %q, which is not protobuf", b))
		}
		value := b[protowire.SizeTag(number):size]
		if kind == protowire.VarintType {
			v, _ := protowire.ConsumeVarint(value)
			p.numbers[number] = int64(v)
		} else {
			p.texts[number], _ = protowire.ConsumeString(value)
		}
		b = b[size:]
	}
	return p
}

func (p parsed) nested(number protowire.Number) parsed { return parse([]byte(p.texts[number])) }

func (p parsed) id(number protowire.Number) messageID {
	id := p.nested(number)
	return messageID{id.numbers[1], id.numbers[2]}
}

type messageID struct{ ledger, entry int64 }

// noID is in the receipt of a repeat, and of a scheduled message.
var noID = messageID{-1, -1}

func idFields(ids []messageID) (all []fields) {
	for _, id := range ids {
		all = append(all, fields{1: id.ledger, 2: id.entry})
	}
	return all
}

// sized joins parts, and puts their length before them.
func sized(parts ...[]byte) []byte {
	joined := slices.Concat(parts...)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(joined))), joined...)
}

func cutSized(b []byte) (part, rest []byte) {
	end := 4 + binary.BigEndian.Uint32(b)
	return b[4:end], b[end:]
}

func frameOf(kind int, command fields, content ...byte) []byte {
	return sized(sized(fields{1: kind, protowire.Number(kind): command}.encode()), content)
}

func checksummed(b []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte(checksumMagic), crc32.Checksum(b, castagnoli)), b...)
}

// A frame is one that the server has sent.
type frame struct {
	parsed
	kind    int
	content []byte
}

func parseFrame(b []byte) frame {
	command, content := cutSized(b)
	base := parse(command)
	kind := base.numbers[1]
	return frame{base.nested(protowire.Number(kind)), int(kind), content}
}

// A refusal is an error from the server. The zero value stands for success.
type refusal struct {
	code int64
	text string
}

func (f frame) refusal() refusal {
	switch f.kind {
	case cmdError:
		return refusal{f.numbers[2], f.texts[3]}
	case cmdAckResponse:
		return refusal{f.numbers[4], f.texts[5]}
	}
	return refusal{}
}
