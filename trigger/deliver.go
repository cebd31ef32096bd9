package trigger

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/limit"
)

// responseTimeout bounds the publishing of one response.
const responseTimeout = 25 * time.Second

// A binding is a trigger with what it needs in this process.
type binding struct {
	Trigger
	*tracker
	function function // nil if absent
	backend  Backend  // nil if absent
	header   http.Header
	limit    int // of a response, in bytes
	logger   *slog.Logger
	omitting sync.Once // logs that headers have been left out

	task      task            // guarded by Manager.mu
	responses brock.Publisher // made on first use, by the subscription's one worker
}

func (m *Manager) bind(t Trigger, status *tracker) *binding {
	b := &binding{
		Trigger: t, tracker: status, backend: m.backends[t.MQType], header: http.Header{},
		logger: m.logger.With("trigger", t.id()),
	}
	var err error
	var absent string
	b.function, err = m.resolve(t.Function)
	if err != nil {
		absent = fmt.Sprintf("this process has no Go function named %s", t.Function)
	} else if b.backend == nil {
		absent = fmt.Sprintf("this process has no %s back end", t.MQType)
	}
	b.update(func(s *Status) { s.Trigger, s.Error = t, absent })
	for name, topic := range map[string]string{"Topic": t.Topic, "RespTopic": t.ResponseTopic, "ErrorTopic": t.ErrorTopic} {
		if topic != "" {
			b.header.Set("X-Fission-MQTrigger-"+name, topic)
		}
	}
	switch {
	case t.ResponseTopic == "":
		b.limit = maxResultPayload // Reading a short response to its end lets the connection be reused.
	case t.MQType == statestore:
		b.limit = messageLimit(m.log)
	default:
		b.limit = limit.CommitBytes
	}
	return b
}

func (b *binding) consume(run context.Context) error {
	cfg := b.subscription()
	if b.MQType == statestore {
		// Create has already made the subscription. If someone has deleted it since, starting at the head would skip events.
		cfg.Start = brock.Earliest
	}
	sub, err := b.backend.Subscriber(run, cfg)
	if err != nil {
		return err
	}
	b.update(func(s *Status) { s.Running, s.Error = true, "" })
	defer b.update(func(s *Status) { s.Running = false })
	return serve(run, sub, func(ctx context.Context, d *brock.Delivery) error {
		id := fmt.Sprintf("%d:%d", d.ID.Partition, d.ID.Seq)
		err := b.deliver(ctx, Request{Message: d.Message, Topic: b.Topic, ID: id, Attempt: d.Attempt})
		switch _, again := retryPolicy(b.MaxRetries).Next(d.Attempt, err); {
		case err == nil:
			b.update(func(s *Status) { s.Delivered++ })
		case interrupted(run, ctx, err) || isSnooze(err):
		case again:
			b.update(func(s *Status) { s.Retries++ })
		default:
			b.update(func(s *Status) { s.Failed++ })
			b.logger.Warn("trigger: an event used up its attempts", "id", id, "attempts", d.Attempt, "error", err)
		}
		return err
	})
}

func (b *binding) deliver(ctx context.Context, r Request) error {
	r.ContentType = contentType(r.ContentType, b.ContentType)
	rep, err := b.function.within(ctx, cmp.Or(b.Timeout, defaultTimeout), r, b.header, b.limit)
	if rep.omitted > 0 {
		b.noteOmitted(r.ID, rep.omitted)
	}
	if err != nil || b.ResponseTopic == "" {
		return err
	}
	if err = rep.cut; err == nil {
		err = b.respond(ctx, r.Key, rep.Response)
	}
	switch {
	case err == nil:
		b.update(func(s *Status) { s.Responses++ })
	case cancelled(ctx):
		return ctx.Err() // repeating the event is better than losing its response to a stop
	default:
		b.update(func(s *Status) { s.ResponsesDropped++ })
		b.logger.Warn("trigger: dropped a response", "id", r.ID, "topic", b.ResponseTopic, "error", err)
	}
	return nil
}

func (b *binding) noteOmitted(id string, count int) {
	b.update(func(s *Status) { s.HeadersOmitted++ })
	b.omitting.Do(func() {
		b.logger.Warn("trigger: an event's key and properties do not all fit in the headers of a call; this is logged once",
			"id", id, "omitted", count, "limit", maxEventHeaderBytes)
	})
}

// respond publishes a response. It does not use Emit, which would wait while the topic is full
// and would dead-letter the event if the topic refused the response.
func (b *binding) respond(ctx context.Context, key string, r Response) error {
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	if b.responses == nil {
		p, err := b.backend.Publisher(ctx, qualify(b.Namespace, b.ResponseTopic))
		if err != nil {
			return err
		}
		b.responses = p
	}
	if r.Payload == nil {
		r.Payload = []byte{} // nil would delete the key
	}
	_, err := b.responses.Publish(ctx, brock.Message{Key: key, Payload: r.Payload, ContentType: r.ContentType})
	return err
}
