package state

import (
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
)

// A Failure tells an operator of a failed attempt. Nothing else goes by it.
type Failure struct {
	Cause   string
	At      time.Time
	Message record.ID
}

func (f *Failure) fields(c *codec.Codec) {
	c.Text(1, &f.Cause)
	c.Time(2, &f.At)
	codec.Int(c, 3, &f.Message.Partition)
	c.Uint(4, &f.Message.Seq)
}

// RememberFailure replaces a subscription's last failure.
type RememberFailure struct {
	Sub     uint64
	Failure Failure
}

// A version that skips this entry loses only something to show.
var kindRememberFailure = declareEntry[RememberFailure](28)

func (*RememberFailure) kind() codec.Tag { return kindRememberFailure }

// Fields codes e.
func (e *RememberFailure) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Struct(2, e.Failure.fields)
}

func (e *RememberFailure) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	if !sub.Config.NonDurable {
		growth := len(e.Failure.Cause) - len(sub.LastFailure.Cause)
		s.resized.Added += max(growth, 0)
		s.resized.Removed += max(-growth, 0)
	}
	sub.LastFailure = e.Failure
	return true
}
