package protocol

// A Request is a command from a client: a pointer to one of the types that the table of requests lists, or a *LeftOut.
type Request interface {
	// take sets what the reader's current field stands for.
	take(*reader)
}

// Decode reads a frame, less the size that it begins with. A Send keeps parts of it.
func Decode(frame []byte) (Request, error) {
	command, rest, ok := cutSized(frame)
	if !ok {
		return nil, malformed("its command is longer than the frame")
	}
	var wanted kind
	r := newReader(command)
	for r.next() {
		if r.number == 1 {
			wanted = kind(r.varint)
		}
	}
	if err := r.err("its command"); err != nil {
		return nil, err
	}
	request := newRequest(wanted)
	if request == nil {
		return nil, malformed("a broker takes no command of type %d", wanted)
	}
	for r.rest = command; r.next(); {
		if r.number != wanted {
			continue
		}
		for f := r.nested(); f.next(); {
			request.take(&f)
		}
	}
	if send, isSend := request.(*Send); isSend {
		send.content = rest
	}
	return request, r.err("its command")
}

var requests = map[kind]func() Request{
	kindConnect:       func() Request { return new(Connect) },
	kindPing:          func() Request { return new(Ping) },
	kindPong:          func() Request { return new(Pong) },
	kindLookup:        func() Request { return new(Lookup) },
	kindPartitions:    func() Request { return new(CountPartitions) },
	kindTopics:        func() Request { return new(ListTopics) },
	kindGetSchema:     func() Request { return new(GetSchema) },
	kindAddSchema:     func() Request { return new(AddSchema) },
	kindProducer:      func() Request { return new(OpenProducer) },
	kindSend:          func() Request { return new(Send) },
	kindCloseProducer: func() Request { return new(CloseProducer) },
	kindSubscribe:     func() Request { return new(Subscribe) },
	kindFlow:          func() Request { return new(Flow) },
	kindAck:           func() Request { return new(Ack) },
	kindRedeliver:     func() Request { return new(Redeliver) },
	kindSeek:          func() Request { return new(Seek) },
	kindLastID:        func() Request { return new(GetLastID) },
	kindUnsubscribe:   func() Request { return new(Unsubscribe) },
	kindCloseConsumer: func() Request { return new(CloseConsumer) },
}

func newRequest(k kind) Request {
	switch {
	case requests[k] != nil:
		return requests[k]()
	case kindNewTransaction <= k && k <= kindConnectCoordinator && k%2 == 0:
		return &LeftOut{Feature: "transactions", kind: k}
	case k == kindConsumerStats:
		return &LeftOut{Feature: "consumer statistics outside the admin API", kind: k}
	case k == kindWatchTopics || k == kindCloseTopicWatch:
		return &LeftOut{Feature: "watching a list of topics", kind: k}
	}
	return nil
}

// LeftOut is a request of a feature that is not served.
type LeftOut struct {
	Feature string
	kind    kind
	request uint64
}

func (c *LeftOut) take(f *reader) {
	if f.number == 1 {
		c.request = f.varint
	}
}

// Connect is the first command.
type Connect struct {
	Software             string
	Version              int
	AuthMethod, AuthData string
}

func (c *Connect) take(f *reader) {
	switch f.number {
	case 1:
		c.Software = f.text()
	case 3:
		c.AuthData = f.text()
	case 4:
		c.Version = f.int32()
	case 5:
		c.AuthMethod = f.text()
	}
}

// Ping wants a pong.
type Ping struct{}

func (*Ping) take(*reader) {}

// Pong answers a ping.
type Pong struct{}

func (*Pong) take(*reader) {}

// Lookup asks which broker has a topic.
type Lookup struct {
	Request uint64
	Topic   string
}

func (c *Lookup) take(f *reader) {
	switch f.number {
	case 1:
		c.Topic = f.text()
	case 2:
		c.Request = f.varint
	}
}

// CountPartitions asks how many a topic has.
type CountPartitions struct{ Lookup }

// ListTopics asks for those of a namespace.
type ListTopics struct {
	Request           uint64
	Namespace         string
	NonPersistentOnly bool
}

func (c *ListTopics) take(f *reader) {
	switch f.number {
	case 1:
		c.Request = f.varint
	case 2:
		c.Namespace = f.text()
	case 3:
		c.NonPersistentOnly = f.varint == 1
	}
}

// GetSchema asks for a version of a topic's schema.
type GetSchema struct {
	Request uint64
	Topic   string
	// Version counts from 1, and is 0 for the latest.
	Version int
}

func (c *GetSchema) take(f *reader) {
	switch f.number {
	case 1:
		c.Request = f.varint
	case 2:
		c.Topic = f.text()
	case 3:
		c.Version = f.schemaVersion()
	}
}

// AddSchema asks for the version that a schema has in a topic, and adds it if it is new.
type AddSchema struct {
	Request uint64
	Topic   string
	Schema  Schema
}

func (c *AddSchema) take(f *reader) {
	switch f.number {
	case 1:
		c.Request = f.varint
	case 2:
		c.Topic = f.text()
	case 3:
		c.Schema = f.schema()
	}
}
