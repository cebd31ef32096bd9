package protocol

// An Access says how a producer shares its topic.
type Access uint64

// The access modes.
const (
	AccessShared Access = iota
	AccessExclusive
	AccessWaitForExclusive
	AccessFencing
)

// OpenProducer is Pulsar's CommandProducer.
type OpenProducer struct {
	Request, Producer uint64
	Topic             string
	// Name is empty if the broker is to choose it. NameIsGenerated says that the broker did, on an earlier connection.
	Name            string
	NameIsGenerated bool
	Metadata        map[string]string
	Schema          Schema
	Access          Access
	// WasOpen says that the client has had this producer open before, and been given TopicEpoch.
	WasOpen             bool
	TopicEpoch          uint64
	InitialSubscription string
	Encrypted           bool
}

func (c *OpenProducer) take(f *reader) {
	switch f.number {
	case 1:
		c.Topic = f.text()
	case 2:
		c.Producer = f.varint
	case 3:
		c.Request = f.varint
	case 4:
		c.Name = f.text()
	case 5:
		c.Encrypted = f.bool()
	case 6:
		f.addPair(&c.Metadata)
	case 7:
		c.Schema = f.schema()
	case 9:
		c.NameIsGenerated = !f.bool()
	case 10:
		c.Access = Access(f.varint)
	case 11:
		c.WasOpen, c.TopicEpoch = true, f.varint
	case 13:
		c.InitialSubscription = f.text()
	}
}

// Send is one message, or a batch.
type Send struct {
	Producer, SequenceID, HighestSequenceID uint64
	// LeftOut names a feature that it uses and that is not served, or is empty.
	LeftOut string

	content []byte // all that follows the command in its frame
}

func (c *Send) take(f *reader) {
	switch f.number {
	case 1:
		c.Producer = f.varint
	case 2:
		c.SequenceID = f.varint
	case 4, 5:
		c.LeftOut = leftOutIf(f.bool(), "transactions", c.LeftOut)
	case 6:
		c.HighestSequenceID = f.varint
	case 7:
		c.LeftOut = leftOutIf(f.bool(), "chunking", c.LeftOut)
	}
}

func leftOutIf(isUsed bool, feature, otherwise string) string {
	if isUsed {
		return feature
	}
	return otherwise
}

// CloseProducer ends one.
type CloseProducer struct{ Request, Producer uint64 }

func (c *CloseProducer) take(f *reader) {
	switch f.number {
	case 1:
		c.Producer = f.varint
	case 2:
		c.Request = f.varint
	}
}
