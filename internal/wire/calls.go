package wire

// These are the frames of a connection for Calling. The server answers requests in the order in which they came.

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

// Request carries a Call. Its numbers are those of an ingest.Call.
type Request struct {
	Number, Confirmed uint64
	// Call is from Call.Encode. The client keeps it, to send it again on its next connection.
	Call []byte
}

func (*Request) kind() kind { return kindRequest }

func (f *Request) fields(c *codec.Codec) {
	c.Uint(1, &f.Number)
	c.Uint(2, &f.Confirmed)
	c.Bytes(3, &f.Call)
}

// Reply answers a Request.
type Reply struct {
	Number uint64
	// Refusal has no Code if the call has succeeded.
	Refusal fault.CodedError
	// IDs are from record.AppendIDs, for Publish.
	IDs []byte
	// Topic is the full name, for OpenTopic.
	Topic string
}

func (*Reply) kind() kind { return kindReply }

func (f *Reply) fields(c *codec.Codec) {
	c.Uint(1, &f.Number)
	errorFields(c, 2, &f.Refusal)
	c.Bytes(3, &f.IDs)
	c.Text(4, &f.Topic)
}

// An Operation is what a Call does.
type Operation int

// The operations.
const (
	Publish Operation = iota
	OpenTopic
	DeleteSubscription
)

// A Call is one thing that a client asks of a topic.
type Call struct {
	Operation Operation
	Topic     string
	// Kept lists the namespaces in which a new topic is to keep every message.
	Kept         []string
	Subscription string
	Messages     []ingest.Message
}

func (call *Call) fields(c *codec.Codec) {
	codec.Int(c, 1, &call.Operation)
	c.Text(2, &call.Topic)
	keptFields(c, 3, &call.Kept)
	c.Text(4, &call.Subscription)
	var coder messageCoder
	list(c, 5, &call.Messages, limit.CommitMessages, coder.fields)
}

// Encode refuses a call that no server would read.
func (call *Call) Encode() ([]byte, error) {
	const room = 64 // for the fields of a small message, so that it is copied only once
	size := room + len(call.Topic)
	for i := range call.Messages {
		size += room + len(call.Messages[i].Payload)
	}
	if err := checkMessages(len(call.Messages), size); err != nil {
		return nil, err
	}
	encoded := codec.Append(make([]byte, 0, size), call.fields)
	return encoded, checkMessages(len(call.Messages), len(encoded))
}

// DecodeCall undoes Encode. The payloads alias its argument.
func DecodeCall(encoded []byte) (call Call, err error) {
	err = decode(encoded, call.fields)
	return call, err
}
