package admin

// These are the routes with which a script consumes.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/poll"
	"github.com/brock/brock/internal/state"
)

var (
	incoming     = bridge.Incoming.(func(*brock.Message) ingest.Message)
	storedConfig = bridge.StoredConfig.(func(brock.SubscriptionConfig) state.SubscriptionConfig)
	publicConfig = bridge.PublicConfig.(func(topic, name string, cfg state.SubscriptionConfig) brock.SubscriptionConfig)
	publicRecord = bridge.PublicRecord.(func(reader.Record) brock.Record)
)

const (
	defaultWait = 30 * time.Second
	longestWait = 5 * time.Minute
	// shortestWait leaves time to read a message that is ready from the disk.
	shortestWait = 100 * time.Millisecond
	// answerWithin is how long a client may take to read what it has received.
	answerWithin = time.Minute
)

// parseDelay refuses "unlimited".
func parseDelay(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if d < 0 {
		err = strconv.ErrRange
	}
	return d, err
}

func (s *server) receive(c *call) error {
	v, credit, wait := viewOf(c), param(c, "limit", 1, parseCount), param(c, "wait", defaultWait, parseDelay)
	switch {
	case c.bad != nil:
		return c.bad
	case credit < 1 || credit > limit.Credit:
		return invalid("the limit is %d; use 1 to %d", credit, limit.Credit)
	case wait > longestWait:
		return invalid("the wait is %v; use up to %v", wait, longestWait)
	}
	change, err := configChange(c)
	if err != nil {
		return err
	}
	consumer, done, err := s.pollers.Attach(c.ctx, c.caller, poll.Request{
		Topic: c.query.Get("topic"), Subscription: c.query.Get("subscription"), Consumer: c.query.Get("consumer"), Change: change,
	})
	if err != nil {
		return err
	}
	defer done()

	waiting, cancel := context.WithTimeout(c.ctx, max(wait, shortestWait))
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	loans, err := consumer.Take(waiting, credit)
	if waiting.Err() != nil && len(loans) == 0 {
		err = c.ctx.Err() // the end of the wait is no error
	}
	if err != nil {
		return err
	}
	received, err := show(v, consumer, loans)
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(answerWithin)) // not every writer has one
	if err = reply(c, received, err); err != nil {
		consumer.GiveBack(loans)
	}
	return err
}

// configChange returns what the body does to a config, or nil if there is none.
func configChange(c *call) (func(*state.SubscriptionConfig) error, error) {
	if c.hasNoBody() {
		return nil, nil
	}
	if _, err := decode[api.ConsumerConfig](c); err != nil {
		return nil, err
	}
	return func(stored *state.SubscriptionConfig) error {
		cfg := publicConfig("", "", *stored)
		settings := api.ConsumerConfigOf(cfg)
		err := json.Unmarshal(c.body, &settings)
		settings.ApplyTo(&cfg)
		*stored = storedConfig(cfg)
		return err
	}, nil
}

func show(v *view, consumer *poll.Attachment, loans []proxy.Loan) (api.Received, error) {
	now := time.Now().UTC()
	deadline := consumer.Config().Timeouts().Deadline(now, now)
	received := api.Received{Topic: consumer.Topic().Name, Messages: make([]api.Delivery, len(loans))}
	for i, loan := range loans {
		r, err := reader.Decode(consumer.Topic().Partitions[loan.Partition], loan.Record)
		if err != nil {
			return received, err
		}
		received.Messages[i] = api.Delivery{
			Receipt: consumer.Receipt(loan.Ticket), Record: v.show(publicRecord(r)),
			Attempt: loan.Attempt, Redriven: loan.Redriven, Deadline: deadline,
		}
	}
	return received, nil
}

func (s *server) ack(c *call) error {
	var emitted []brock.Emission
	err := c.readBody(api.MaxPublishBody, func(body io.Reader) (err error) {
		emitted, err = api.ReadEmits(body, s.log.Options().MaxMessageBytes)
		return err
	})
	if err != nil {
		return err
	}
	consumer, tickets, done, err := s.pollers.Find(c.caller, c.query["receipt"])
	if err != nil {
		return err
	}
	defer done()
	if len(emitted) > 0 && len(tickets) > 1 {
		return invalid("emits belong to one message, so give one receipt with them")
	}
	emissions := mapped(emitted, func(e brock.Emission) ingest.Emission {
		return ingest.Emission{Topic: e.Topic, Message: incoming(&e.Message)}
	})
	return consumer.Ack(c.ctx, tickets, emissions)
}

// onLease wraps the handler of a route that takes one receipt and no body.
func (s *server) onLease(handle func(*call, *poll.Attachment, proxy.Ticket) error) func(*call) error {
	return func(c *call) error {
		switch {
		case len(c.query["receipt"]) > 1:
			return invalid("this route takes one receipt")
		case !c.hasNoBody():
			return invalid("this route takes no body; its arguments go in the query")
		}
		consumer, tickets, done, err := s.pollers.Find(c.caller, c.query["receipt"])
		if err != nil {
			return err
		}
		defer done()
		return handle(c, consumer, tickets[0])
	}
}

func nack(c *call, consumer *poll.Attachment, ticket proxy.Ticket) error {
	cause := errors.New(cmp.Or(c.query.Get("cause"), "nacked with no cause"))
	if c.query.Has("retryAfter") {
		cause = brock.RetryAfter(cause, param(c, "retryAfter", 0, parseDelay))
	}
	if param(c, "permanent", false, strconv.ParseBool) {
		cause = brock.Permanent(cause)
	}
	if c.bad != nil {
		return c.bad
	}
	return consumer.Nack(c.ctx, ticket, cause)
}

func snooze(c *call, consumer *poll.Attachment, ticket proxy.Ticket) error {
	delay := param(c, "for", 0, parseDelay)
	switch {
	case c.bad != nil:
		return c.bad
	case !c.query.Has("for"):
		return invalid("say how long to snooze, as in for=10m")
	}
	return consumer.Nack(c.ctx, ticket, brock.Snooze(delay))
}

// extend does not answer an attempt that is over as closed, since that status would have a client try again.
func extend(c *call, consumer *poll.Attachment, ticket proxy.Ticket) error {
	deadline, err := consumer.Extend(c.ctx, ticket)
	if errors.Is(err, attempt.ErrEnded) {
		return fmt.Errorf("%w: the attempt has ended, so it cannot be extended", brock.ErrNotFound)
	}
	return reply(c, api.Extended{Deadline: deadline}, err)
}
