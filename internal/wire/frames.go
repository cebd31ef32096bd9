package wire

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
)

// A Frame is a pointer to one of this package's types. What a decoded one holds is its own.
type Frame interface {
	kind() kind
	fields(*codec.Codec)
}

type kind byte

// The numbers are part of the protocol, so a new kind goes at the end.
const (
	kindHeartbeat kind = iota
	kindHello
	kindWelcome
	kindRefusal
	kindBye
	kindRequest
	kindReply
	kindSchema
	kindPortion
	kindReport
	kindExtend
	kindStop
	kindSync
	kindRecords
	kindEmitRefused
)

// blankFrame returns nil for a kind that is unknown.
func blankFrame(k kind) Frame {
	if int(k) < len(blanks) {
		return blanks[k]()
	}
	return nil
}

var blanks = [...]func() Frame{
	kindHeartbeat:   func() Frame { return new(heartbeat) },
	kindHello:       func() Frame { return new(Hello) },
	kindWelcome:     func() Frame { return new(Welcome) },
	kindRefusal:     func() Frame { return new(Refusal) },
	kindBye:         func() Frame { return new(Bye) },
	kindRequest:     func() Frame { return new(Request) },
	kindReply:       func() Frame { return new(Reply) },
	kindSchema:      func() Frame { return new(Schema) },
	kindPortion:     func() Frame { return new(Portion) },
	kindReport:      func() Frame { return new(Report) },
	kindExtend:      func() Frame { return new(Extend) },
	kindStop:        func() Frame { return new(Stop) },
	kindSync:        func() Frame { return new(Sync) },
	kindRecords:     func() Frame { return new(Records) },
	kindEmitRefused: func() Frame { return new(EmitRefused) },
}

// list is codec.List that refuses more than that many, since an element takes far more memory than the two bytes that can spell it.
func list[T any](c *codec.Codec, tag codec.Tag, elements *[]T, most int, fields func(*T, *codec.Codec)) {
	codec.List(c, tag, elements, func(element *T, c *codec.Codec) {
		c.Require(len(*elements) <= most)
		fields(element, c)
	})
}

// count codes the length of a list that follows, so that its reader allocates it only once.
func count[T any](c *codec.Codec, tag codec.Tag, elements *[]T, most int) {
	length := len(*elements)
	codec.Int(c, tag, &length)
	if c.Reading() {
		*elements = make([]T, 0, min(max(length, 0), most))
	}
}

type heartbeat struct{}

func (*heartbeat) kind() kind          { return kindHeartbeat }
func (*heartbeat) fields(*codec.Codec) {}

// A Purpose is what a connection is for.
type Purpose int

// The purposes.
const (
	Calling Purpose = iota + 1
	Consuming
	Following
)

// KeptNamespaces is the most that a client may name.
const KeptNamespaces = 1000

// Hello is the first frame of a client. A Welcome or a Refusal answers it.
type Hello struct {
	Purpose Purpose
	// Tenant completes the client's names. It is empty for the server's own.
	Tenant string
	// Process is random, and the same for all the connections of one client.
	Process string

	// Topic is for Consuming and Following.
	Topic string

	// These are for Consuming. Kept is as in a Call.
	Subscription string
	Config       state.SubscriptionConfig
	Kept         []string

	// These are for Following, and are zero the first time: three things from the last Welcome, and how far each partition has been read.
	StoreID, TopicID  uint64
	Forgotten, Passed []uint64
}

func (*Hello) kind() kind { return kindHello }

func (f *Hello) fields(c *codec.Codec) {
	codec.Int(c, 1, &f.Purpose)
	c.Text(2, &f.Tenant)
	c.Text(3, &f.Process)
	c.Text(4, &f.Topic)
	c.Text(5, &f.Subscription)
	c.Struct(6, f.Config.Fields)
	c.Bool(7, &f.Config.NonDurable)
	keptFields(c, 8, &f.Kept)
	c.Uint(9, &f.TopicID)
	sequenceFields(c, 10, &f.Forgotten)
	sequenceFields(c, 11, &f.Passed)
	c.Uint(12, &f.StoreID)
}

func sequenceFields(c *codec.Codec, tag codec.Tag, byPartition *[]uint64) {
	list(c, tag, byPartition, limit.Partitions, func(seq *uint64, c *codec.Codec) { c.Uint(1, seq) })
}

func keptFields(c *codec.Codec, tag codec.Tag, kept *[]string) {
	list(c, tag, kept, KeptNamespaces, func(namespace *string, c *codec.Codec) { c.Text(1, namespace) })
}

// Welcome describes what the client is now attached to. For Calling it is empty.
type Welcome struct {
	// Topic is the full name.
	Topic string
	// Config is for Consuming, and has its defaults.
	Config state.SubscriptionConfig
	// These are for Following, as in a gateway.Bookmark. Forgotten has one for each partition.
	StoreID, TopicID uint64
	Forgotten        []uint64
}

func (*Welcome) kind() kind { return kindWelcome }

func (f *Welcome) fields(c *codec.Codec) {
	c.Text(1, &f.Topic)
	c.Struct(2, f.Config.Fields)
	c.Require(0 <= f.Config.Workers && f.Config.Workers <= limit.RemoteWorkers)
	c.Uint(3, &f.TopicID)
	sequenceFields(c, 4, &f.Forgotten)
	c.Uint(5, &f.StoreID)
}

// Refusal is the last frame of a server that ends a connection.
type Refusal struct{ Reason fault.CodedError }

func (*Refusal) kind() kind { return kindRefusal }

func (f *Refusal) fields(c *codec.Codec) { errorFields(c, 1, &f.Reason) }

func errorFields(c *codec.Codec, tag codec.Tag, e *fault.CodedError) {
	c.Struct(tag, func(c *codec.Codec) {
		c.Text(1, &e.Code)
		c.Text(2, &e.Message)
	})
}

// Bye is the last frame of a client that will not be back. The server hangs up once it has let go of what the client had.
type Bye struct{}

func (*Bye) kind() kind          { return kindBye }
func (*Bye) fields(*codec.Codec) {}

// Schema gives the next version of the topic's schema. It comes before any message that has that version.
type Schema struct{ Text string }

func (*Schema) kind() kind              { return kindSchema }
func (f *Schema) fields(c *codec.Codec) { c.Text(1, &f.Text) }

// Sync is sent back by the server. For Consuming, that is when all that has been reported is durable, and it ends a Stop.
// For Following, it is after all the messages that had been published when it came.
type Sync struct{ Number uint64 }

func (*Sync) kind() kind              { return kindSync }
func (f *Sync) fields(c *codec.Codec) { c.Uint(1, &f.Number) }
