package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/record"
)

// A Sender is what a topic remembers of a publisher in another process, so that a call which it sends again is stored once.
type Sender struct {
	// Time is that of its last call, in nanoseconds since 1970.
	Time int64
	// Confirmed is the number up to which its calls are over, so that it will not ask about them again.
	Confirmed uint64
	// Calls are the later ones that have been stored, in the order of their numbers.
	Calls []Call
	// Numbers are those of its stored messages, for a sender that numbers its messages and not its calls.
	Numbers cursor.Ranges
	// Incarnation stands for the last producer that has begun under its name, or is 0.
	Incarnation uint64
}

// A Call is one publish of a Sender.
type Call struct {
	Number uint64
	// IDs are those that its messages got, from record.AppendIDs.
	IDs []byte
}

func (call *Call) fields(c *codec.Codec) {
	c.Uint(1, &call.Number)
	c.Bytes(2, &call.IDs)
}

// Find returns the index that a call has in Calls, or would have.
func (sender *Sender) Find(number uint64) (index int, found bool) {
	return slices.BinarySearchFunc(sender.Calls, number, func(call Call, number uint64) int { return cmp.Compare(call.Number, number) })
}

// RememberCall goes into the same frame as the messages of the call. It also forgets the calls that have been confirmed.
type RememberCall struct {
	Topic     uint64
	Sender    string
	Time      int64
	Confirmed uint64
	Call      Call
}

// A version that skipped these entries would only store a repeated call twice.
var (
	kindRememberCall    = declareEntry[RememberCall](82)
	kindForgetSender    = declareEntry[ForgetSender](83)
	kindRememberNumbers = declareEntry[RememberNumbers](84)
)

func (*RememberCall) kind() codec.Tag { return kindRememberCall }

// Fields codes e.
func (e *RememberCall) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Text(2, &e.Sender)
	codec.Int(c, 3, &e.Time)
	c.Uint(4, &e.Confirmed)
	c.Struct(5, e.Call.fields)
}

func (e *RememberCall) apply(s *State) bool {
	sender := s.heardFrom(e.Topic, e.Sender, e.Time)
	if sender == nil {
		return false
	}
	sender.Confirmed = max(sender.Confirmed, e.Confirmed)
	for len(sender.Calls) > 0 && sender.Calls[0].Number <= sender.Confirmed {
		sender.Calls[0] = Call{}
		sender.Calls = sender.Calls[1:]
	}
	if i, found := sender.Find(e.Call.Number); !found && e.Call.Number > sender.Confirmed {
		sender.Calls = slices.Insert(sender.Calls, i, Call{e.Call.Number, bytes.Clone(e.Call.IDs)})
	}
	return true
}

// RememberNumbers goes into the same frame as the messages that have those numbers.
type RememberNumbers struct {
	Topic   uint64
	Sender  string
	Time    int64
	Numbers cursor.Ranges
	// Incarnation replaces the sender's, unless it is 0.
	Incarnation uint64
}

func (*RememberNumbers) kind() codec.Tag { return kindRememberNumbers }

// Fields codes e.
func (e *RememberNumbers) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Text(2, &e.Sender)
	codec.Int(c, 3, &e.Time)
	c.Struct(4, e.Numbers.Fields)
	c.Uint(5, &e.Incarnation)
}

func (e *RememberNumbers) apply(s *State) bool {
	sender := s.heardFrom(e.Topic, e.Sender, e.Time)
	if sender == nil {
		return false
	}
	sender.Incarnation = cmp.Or(e.Incarnation, sender.Incarnation)
	for first, last := range e.Numbers.Within(1, record.MaxSeq) {
		sender.Numbers.Add(first, last)
	}
	return true
}

// heardFrom returns a sender, which may be new, with its time set. It returns nil if the topic does not exist.
func (s *State) heardFrom(topic uint64, name string, at int64) *Sender {
	t := s.topics[topic]
	if t == nil {
		return nil
	}
	if t.Senders[name] == nil {
		t.addSender(name, new(Sender))
		s.resized.Added += senderBytes
	}
	t.Senders[name].Time = at
	return t.Senders[name]
}

func (t *Topic) addSender(name string, sender *Sender) {
	if t.Senders == nil {
		t.Senders = map[string]*Sender{}
	}
	t.Senders[name] = sender
}

// ForgetSender drops a sender that has long been silent.
type ForgetSender struct {
	Topic  uint64
	Sender string
}

func (*ForgetSender) kind() codec.Tag { return kindForgetSender }

// Fields codes e.
func (e *ForgetSender) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Text(2, &e.Sender)
}

func (e *ForgetSender) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil {
		return false
	}
	if t.Senders[e.Sender] != nil {
		delete(t.Senders, e.Sender)
		s.resized.Removed += senderBytes
	}
	return true
}

// A senderSection holds one sender of a topic.
type senderSection struct {
	Topic  uint64
	Name   string
	Sender Sender
}

var kindSenderSection = declareSection[senderSection](9)

func (*senderSection) kind() codec.Tag { return kindSenderSection }

func (sec *senderSection) Fields(c *codec.Codec) {
	c.Uint(1, &sec.Topic)
	c.Text(2, &sec.Name)
	codec.Int(c, 3, &sec.Sender.Time)
	c.Uint(4, &sec.Sender.Confirmed)
	codec.List(c, 5, &sec.Sender.Calls, (*Call).fields)
	c.Struct(6, sec.Sender.Numbers.Fields)
	c.Uint(7, &sec.Sender.Incarnation)
}

func (sec *senderSection) apply(s *State) bool {
	t := s.topics[sec.Topic]
	if t == nil {
		return false
	}
	for i := range sec.Sender.Calls {
		call := &sec.Sender.Calls[i]
		call.IDs = bytes.Clone(call.IDs) // or it would keep the whole snapshot in memory
	}
	t.addSender(sec.Name, &sec.Sender)
	return true
}

// RaiseEpoch follows the taking over of a partition by an exclusive producer.
type RaiseEpoch struct{ Ledger, Epoch uint64 }

var kindRaiseEpoch = declareEntry[RaiseEpoch](85 | codec.MustUnderstand)

func (*RaiseEpoch) kind() codec.Tag { return kindRaiseEpoch }

// Fields codes e.
func (e *RaiseEpoch) Fields(c *codec.Codec) {
	c.Uint(1, &e.Ledger)
	c.Uint(2, &e.Epoch)
}

func (e *RaiseEpoch) apply(s *State) bool {
	l := s.ledgers[e.Ledger]
	if l == nil {
		return false
	}
	l.Epoch = e.Epoch
	return true
}
