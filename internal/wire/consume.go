package wire

// These are the frames of a connection for Consuming. Each of the client's workers has one credit out at a
// time, and the server answers each credit with a Portion. The worker's next credit goes with its report of that.

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/limit"
)

// Portion is messages that one worker is to handle one after another. It is empty after a Stop.
type Portion struct {
	Worker int
	Loans  []proxy.Loan
}

func (*Portion) kind() kind { return kindPortion }

func (f *Portion) fields(c *codec.Codec) {
	codec.Int(c, 1, &f.Worker)
	count(c, 2, &f.Loans, limit.Credit)
	list(c, 3, &f.Loans, limit.Credit, func(loan *proxy.Loan, c *codec.Codec) {
		storedFields(c, &loan.Partition, &loan.Record)
		c.Uint(5, (*uint64)(&loan.Ticket))
		codec.Int(c, 6, &loan.Attempt)
		codec.Int(c, 7, &loan.Chain)
		c.Bool(8, &loan.Redriven)
	})
}

// ReportsPerPortion is the most that a worker sends: one if a handler is slow, and one at the end.
const ReportsPerPortion = 2

// Report says what a worker has done with messages, in the order in which it did so.
type Report struct {
	Worker   int
	Outcomes []proxy.Outcome
	// Credit is how many messages the worker wants once the outcomes are stored. It may be 0.
	Credit int
}

func (*Report) kind() kind { return kindReport }

func (f *Report) fields(c *codec.Codec) {
	// A worker reports as soon as its emissions pass limit.CreditBytes, so only those of its last message can be a whole commit.
	room := 2 * limit.CommitMessages
	codec.Int(c, 1, &f.Worker)
	count(c, 2, &f.Outcomes, limit.Credit)
	list(c, 3, &f.Outcomes, limit.Credit, func(o *proxy.Outcome, c *codec.Codec) {
		c.Uint(1, (*uint64)(&o.Ticket))
		codec.Int(c, 2, &o.Verdict)
		c.Require(proxy.Returned <= o.Verdict && o.Verdict <= proxy.Failed)
		codec.Int(c, 3, &o.Took)
		c.Require(o.Took >= 0)
		switch o.Verdict {
		case proxy.Done:
			emissionFields(c, 4, &o.Emissions, room)
			room -= len(o.Emissions)
		case proxy.Failed:
			c.Text(5, &o.Failure.Cause)
			c.Bool(6, &o.Failure.Advice.Permanent)
			c.Bool(7, &o.Failure.Advice.Snooze)
			c.Bool(8, &o.Failure.Advice.HasDelay)
			codec.Int(c, 9, &o.Failure.Advice.Delay)
		}
	})
	codec.Int(c, 4, &f.Credit)
}

// Extend starts an attempt's ack timeout again.
type Extend struct{ Ticket proxy.Ticket }

func (*Extend) kind() kind              { return kindExtend }
func (f *Extend) fields(c *codec.Codec) { c.Uint(1, (*uint64)(&f.Ticket)) }

// Stop has the server answer every credit with nothing, and wait for no room for emits, until the next Sync.
type Stop struct{}

func (*Stop) kind() kind          { return kindStop }
func (*Stop) fields(*codec.Codec) {}

// EmitRefused says why a delivery has become a dead letter although its handler succeeded. It is only for the client to log.
type EmitRefused struct{ Cause string }

func (*EmitRefused) kind() kind              { return kindEmitRefused }
func (f *EmitRefused) fields(c *codec.Codec) { c.Text(1, &f.Cause) }
