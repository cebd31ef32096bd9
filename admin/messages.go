package admin

import (
	"crypto/rand"
	"fmt"
	"io"
	"iter"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/engine/gateway"
)

func (s *server) publish(c *call) error {
	if c.caller != nil {
		if _, err := c.caller.Authorize(access.Publish, c.query.Get("topic")); err != nil {
			return err
		}
	}
	var batch api.Publication
	err := c.readBody(api.MaxPublishBody, func(body io.Reader) (err error) {
		batch, err = api.ReadBatch(body, s.log.Options().MaxMessageBytes)
		return err
	})
	if err != nil {
		return err
	}
	if c.caller != nil && !isStatestore(batch.MQType) {
		return c.caller.Refuse(gateway.Forbidden, fmt.Errorf("%w: a token opens no topic of a broker", api.ErrForbidden))
	}
	if hasSchedules(batch.Messages) {
		return s.publishWithSchedules(c, batch)
	}
	topic, err := s.destination(c, batch.MQType)
	if err != nil {
		return err
	}
	ids, err := topic.Publish(c.ctx, batch.Messages...)
	return reply(c, api.Published{Topic: topic.Name(), IDs: wireIDs(ids)}, err)
}

func wireIDs(ids []brock.ID) []api.ID {
	return mapped(ids, func(id brock.ID) api.ID { return api.ID(id) })
}

// isStatestore reports whether a type of queue is the Log itself, and not a broker.
func isStatestore(mqType string) bool { return mqType == "" || mqType == "statestore" }

// destination returns the topic that the query names or, if that is a broker's, its egress queue.
func (s *server) destination(c *call, mqType string) (*brock.Topic, error) {
	topic := c.query.Get("topic")
	switch {
	case isStatestore(mqType):
		return s.log.Topic(c.ctx, topic)
	case s.opts.Triggers == nil:
		return nil, errNoTriggers()
	}
	return s.opts.Triggers.Queue(c.ctx, mqType, topic)
}

// peekLimit returns how many of a topic's last messages a request asks for.
func peekLimit(c *call) (int, error) {
	limit := param(c, "limit", 10, parseCount)
	if c.bad == nil && limit > api.MaxPeek {
		return 0, fmt.Errorf("%w: a peek takes up to %d messages; export the topic for more", brock.ErrTooLarge, api.MaxPeek)
	}
	return limit, c.bad
}

func peek(c *call, t *brock.Topic) error {
	v := viewOf(c)
	limit, err := peekLimit(c)
	if err != nil {
		return err
	}
	next, stop := iter.Pull2(t.Last(c.ctx, limit))
	defer stop()
	// The first record is fetched before the answer begins, so that an error until then gets its status.
	r, err, more := next()
	if err != nil {
		return err
	}

	c.replied = true
	c.w.Header().Set("Content-Type", "application/json")
	answer, err := api.NewPeekWriter(c.w, t.Name(), t.Stats().Heads)
	if err != nil {
		return err
	}
	for more && err == nil {
		if err := answer.Write(v.show(r)); err != nil {
			return err
		}
		r, err, more = next()
	}
	return answer.End(err)
}

// tail follows through a subscription that is not durable, so it stores nothing and holds no data back.
func (s *server) tail(c *call, t *brock.Topic) error {
	v := viewOf(c)
	limit, err := peekLimit(c)
	if err != nil {
		return err
	}
	sub, err := s.log.Subscribe(c.ctx, brock.SubscriptionConfig{
		Topic: t.Name(), Name: "tail-" + rand.Text()[:8], NonDurable: true, AckTimeout: brock.Unlimited, DeadLetter: brock.DeadLetter{Drop: true},
	})
	if err != nil {
		return err
	}
	defer func() { _ = sub.Close() }()

	// The subscription already exists, so nothing is missed. A message published since then
	// is both among the last records and in the subscription, and is shown only once.
	shown := map[int]uint64{}
	show := func(r brock.Record) error {
		if r.ID.Seq <= shown[r.ID.Partition] {
			return nil
		}
		shown[r.ID.Partition] = r.ID.Seq
		return v.send(c, r)
	}
	for r, err := range t.Last(c.ctx, limit) {
		if err == nil {
			err = show(r)
		}
		if err != nil {
			return err
		}
	}
	for {
		c.flush()
		if err := showNext(c, sub, show); err != nil {
			return err
		}
	}
}

// showNext waits for some messages, and shows them. A batch ends at about the size of one publish, however many it asks for.
func showNext(c *call, sub *brock.Subscription, show func(brock.Record) error) error {
	deliveries, err := sub.ReceiveBatch(c.ctx, 256)
	if err != nil {
		return err
	}
	if err := sub.Ack(c.ctx, deliveries...); err != nil {
		return err
	}
	for _, d := range deliveries {
		if err := show(d.Record); err != nil {
			return err
		}
	}
	return nil
}
