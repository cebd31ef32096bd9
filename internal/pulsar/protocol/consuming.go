package protocol

// A SubscriptionType says how consumers share a subscription.
type SubscriptionType uint64

// The types.
const (
	Exclusive SubscriptionType = iota
	Shared
	Failover
	KeyShared
)

// A HashRange is the hashes of keys from First to Last.
type HashRange struct{ First, Last int }

// Subscribe opens a consumer or a reader.
type Subscribe struct {
	Request, Consumer         uint64
	Topic, Subscription, Name string
	Type                      SubscriptionType
	Priority                  int
	Metadata                  map[string]string
	Schema                    Schema
	HashRanges                []HashRange
	// Epoch is nil unless the client wants one with each message.
	Epoch *uint64

	NonDurable, ReadCompacted, MustExist, Replicated bool

	// Earliest is the initial position. A reader gives Start instead, or RollbackSeconds before now.
	Earliest        bool
	Start           *MessageID
	RollbackSeconds uint64
}

func (c *Subscribe) take(f *reader) {
	switch f.number {
	case 1:
		c.Topic = f.text()
	case 2:
		c.Subscription = f.text()
	case 3:
		c.Type = SubscriptionType(f.varint)
	case 4:
		c.Consumer = f.varint
	case 5:
		c.Request = f.varint
	case 6:
		c.Name = f.text()
	case 7:
		c.Priority = f.int32()
	case 8:
		c.NonDurable = !f.bool()
	case 9:
		c.Start = new(f.messageID())
	case 10:
		f.addPair(&c.Metadata)
	case 11:
		c.ReadCompacted = f.bool()
	case 12:
		c.Schema = f.schema()
	case 13:
		c.Earliest = f.varint == 1
	case 14:
		c.Replicated = f.bool()
	case 15:
		c.MustExist = !f.bool()
	case 16:
		c.RollbackSeconds = f.varint
	case 17:
		c.HashRanges = f.hashRanges()
	case 19:
		c.Epoch = new(f.varint)
	}
}

// hashRanges reads a KeySharedMeta.
func (r *reader) hashRanges() (ranges []HashRange) {
	for meta := r.nested(); meta.next(); {
		if meta.number != 3 {
			continue
		}
		var hashes HashRange
		for f := meta.nested(); f.next(); {
			switch f.number {
			case 1:
				hashes.First = f.int32()
			case 2:
				hashes.Last = f.int32()
			}
		}
		ranges = append(ranges, hashes)
		r.limit(len(ranges))
	}
	return ranges
}

// Flow gives a consumer more permits.
type Flow struct {
	Consumer uint64
	Permits  uint32
}

func (c *Flow) take(f *reader) {
	switch f.number {
	case 1:
		c.Consumer = f.varint
	case 2:
		c.Permits = uint32(f.varint)
	}
}

// Ack settles messages.
type Ack struct {
	Consumer uint64
	// Request is nil unless the client wants a receipt.
	Request    *uint64
	Cumulative bool
	IDs        []MessageID
	// Unreadable says that the client has thrown the messages away, as it could not decode them.
	Unreadable    bool
	InTransaction bool
}

func (c *Ack) take(f *reader) {
	switch f.number {
	case 1:
		c.Consumer = f.varint
	case 2:
		c.Cumulative = f.bool()
	case 3:
		c.IDs = append(c.IDs, f.messageID())
		f.limit(len(c.IDs))
	case 4:
		c.Unreadable = true
	case 6, 7:
		c.InTransaction = c.InTransaction || f.bool()
	case 8:
		c.Request = new(f.varint)
	}
}

// Redeliver asks for messages again, or for all that are unacked if it names none.
type Redeliver struct {
	Consumer, Epoch uint64
	IDs             []MessageID
}

func (c *Redeliver) take(f *reader) {
	switch f.number {
	case 1:
		c.Consumer = f.varint
	case 2:
		c.IDs = append(c.IDs, f.messageID())
		f.limit(len(c.IDs))
	case 3:
		c.Epoch = f.varint
	}
}

// OfConsumer is how most requests about a consumer begin.
type OfConsumer struct{ Consumer, Request uint64 }

func (c *OfConsumer) take(f *reader) {
	switch f.number {
	case 1:
		c.Consumer = f.varint
	case 2:
		c.Request = f.varint
	}
}

// Seek moves a subscription to a message, or if that is nil to a publish time.
type Seek struct {
	OfConsumer
	ID           *MessageID
	Milliseconds int64
}

func (c *Seek) take(f *reader) {
	switch f.number {
	case 3:
		c.ID = new(f.messageID())
	case 4:
		c.Milliseconds = f.int64()
	default:
		c.OfConsumer.take(f)
	}
}

// Unsubscribe deletes a consumer's subscription.
type Unsubscribe struct {
	OfConsumer
	Force bool
}

func (c *Unsubscribe) take(f *reader) {
	if f.number == 3 {
		c.Force = f.bool()
	}
	c.OfConsumer.take(f)
}

// GetLastID asks for that of the last message which a consumer can get.
type GetLastID struct{ OfConsumer }

// CloseConsumer ends one.
type CloseConsumer struct{ OfConsumer }
