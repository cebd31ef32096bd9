package trigger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"time"

	"github.com/brock/brock"
)

// The queue holds calls, and results that their topic has refused. Both have the
// invocation ID as their key, and a property tells them apart.
const (
	queueTopic     = systemNamespace + "/invocations"
	callProperty   = "call" // the Call, in JSON
	targetProperty = "to"   // a result's topic
)

const (
	firstCallBackoff = time.Second
	lastCallBackoff  = 5 * time.Minute
)

// errNoAdvice stands for a failure that asks for no delay of its own.
var errNoAdvice = errors.New("the attempt failed")

// Call is an asynchronous call of a function.
type Call struct {
	// Namespace holds OnSuccess and OnFailure. The default is "default".
	Namespace string
	// Function is an http or https URL, or a name in [Options.Functions].
	Function string
	Payload  []byte
	// ContentType defaults to "application/octet-stream".
	ContentType string
	// MaxRetries is how many more attempts a failing call gets. Each waits for a random time below
	// a bound, which starts at 1 s and doubles up to 5 minutes. The limit is 1,000,000.
	MaxRetries int
	// Timeout is as in [Trigger].
	Timeout time.Duration
	// OnSuccess and OnFailure are bare names of the Log's topics that get the [Envelope].
	// With no OnFailure, a failed call is a dead letter of the subscription "calls" on
	// the topic "brock-system/invocations".
	OnSuccess, OnFailure string
}

// queuedCall is a Call as it is stored in a property. It leaves out what the message itself carries.
type queuedCall struct {
	Namespace   string        `json:"namespace"`
	Function    string        `json:"function"`
	Payload     []byte        `json:"-"`
	ContentType string        `json:"-"`
	MaxRetries  int           `json:"maxRetries,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	OnSuccess   string        `json:"onSuccess,omitempty"`
	OnFailure   string        `json:"onFailure,omitempty"`
}

func (c Call) check() error {
	return cmp.Or(
		checkNamespace(c.Namespace),
		checkOptionalName("OnSuccess", c.OnSuccess),
		checkOptionalName("OnFailure", c.OnFailure),
		checkCalling(c.Function, c.ContentType, c.MaxRetries, c.Timeout),
	)
}

func (c Call) envelope(id string, condition Condition, attempts, status int) Envelope {
	return Envelope{
		Version:         "1.0",
		RequestContext:  RequestContext{InvocationID: id, FunctionRef: functionRef(c.Namespace, c.Function), Condition: condition, Attempts: attempts},
		ResponseContext: ResponseContext{StatusCode: status},
	}
}

// nextAttempt is brock.Retry.Next with Fission's backoff. Its full jitter keeps calls that failed together from coming back together.
func (c Call) nextAttempt(attempt int, err error) (delay time.Duration, again bool) {
	bound, _ := brock.Retry{MaxAttempts: brock.Unlimited, Backoff: firstCallBackoff, MaxBackoff: lastCallBackoff}.Next(attempt, errNoAdvice)
	drawn := max(mathrand.N(bound), time.Nanosecond) // zero would mean the default
	return brock.Retry{MaxAttempts: c.MaxRetries + 1, Backoff: drawn, MaxBackoff: drawn}.Next(attempt, err)
}

// queueSubscription leaves attempts and timeouts to the handler, since each call has its own.
func queueSubscription() brock.SubscriptionConfig {
	return brock.SubscriptionConfig{
		Topic: queueTopic, Name: "calls",
		Mode: brock.Shared, Start: brock.Earliest, Workers: 64,
		AckTimeout: brock.Unlimited,
		Retry:      brock.Retry{MaxAttempts: brock.Unlimited, MaxBackoff: 30 * time.Second},
	}
}

// Invoke queues a call and returns its ID once it is durable. [Manager.Run] makes it, at least
// once, in no order and up to 64 at a time. Attempt counts survive restarts. The result is stored
// exactly once; while its topic is full it waits in the queue, and holds up no other call.
//
// It returns [brock.ErrInvalid] for a bad field or an unknown Go function, [brock.ErrTooLarge] past
// MaxMessageBytes, [brock.ErrBacklogFull] with 100,000 calls queued, and under NoAutoCreate
// [brock.ErrNotFound] for an unknown result topic. If ctx ends, the call may still have been queued.
func (m *Manager) Invoke(ctx context.Context, c Call) (id string, err error) {
	c.Namespace = namespaceOrDefault(c.Namespace)
	id = rand.Text()
	if err := cmp.Or(checkContext(ctx), c.check()); err != nil {
		return "", err
	}
	if _, err := m.resolve(c.Function); err != nil {
		return "", err
	}
	if err := cmp.Or(m.checkTarget(ctx, c, id, c.OnSuccess), m.checkTarget(ctx, c, id, c.OnFailure)); err != nil {
		return "", err
	}
	queue, err := m.openQueue(ctx)
	if err != nil {
		return "", err
	}
	fields, _ := json.Marshal(queuedCall(c)) // strings and numbers always marshal
	_, err = queue.Publish(ctx, brock.Message{
		Key: id, Payload: c.Payload, ContentType: c.ContentType, Properties: map[string]string{callProperty: string(fields)},
	})
	if err != nil {
		return "", fmt.Errorf("queueing the call: %w", err)
	}
	return id, nil
}

// checkTarget refuses a call whose result could not be stored.
func (m *Manager) checkTarget(ctx context.Context, c Call, id, topic string) error {
	if topic == "" {
		return nil
	}
	topic = qualify(c.Namespace, topic)
	longest := c.envelope(id, RetriesExhausted, c.MaxRetries+2, http.StatusInternalServerError)
	longest.RequestPayloadOmitted = len(c.Payload) > 0
	if size, limit := sizeOf(parked(id, topic, longest.marshal())), messageLimit(m.log); size > limit {
		return fmt.Errorf("%w: the call's result needs %d bytes; MaxMessageBytes is %d", brock.ErrTooLarge, size, limit)
	}
	if m.log.Options().NoAutoCreate {
		_, err := m.log.LookupTopic(ctx, topic)
		return err
	}
	return nil
}

// openQueue returns the queue, with the subscription that its cap is counted against.
func (m *Manager) openQueue(ctx context.Context) (*brock.Topic, error) {
	queue, err := m.log.LookupTopic(ctx, queueTopic)
	if errors.Is(err, brock.ErrNotFound) || err == nil && !queue.Config().Retention.RejectWhenFull {
		queue, err = m.log.ConfigureTopic(ctx, queueTopic, brock.TopicConfig{
			Retention: brock.Retention{RejectWhenFull: true, OrphanCap: brock.Unlimited},
		})
	} else if err == nil && isClosed(m.queueReady) {
		return queue, nil
	}
	if err == nil {
		err = makeCursor(ctx, local{m.log}, queueSubscription())
	}
	if err != nil {
		return nil, err
	}
	m.queueOnce.Do(func() { close(m.queueReady) })
	return queue, nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// runQueue waits for the first Invoke if there is no queue, so that an idle Run creates nothing.
func (m *Manager) runQueue(run context.Context) error {
	if _, err := m.log.LookupTopic(run, queueTopic); errors.Is(err, brock.ErrNotFound) {
		select {
		case <-m.queueReady:
		case <-run.Done():
			return nil
		}
	}
	if _, err := m.openQueue(run); err != nil {
		return err
	}
	sub, err := m.log.Subscribe(run, queueSubscription())
	if err != nil {
		return err
	}
	return serve(run, sub, func(ctx context.Context, d *brock.Delivery) error {
		if topic, ok := d.Properties[targetProperty]; ok {
			return forward(ctx, sub, d, topic, d.Payload)
		}
		topic, result, err := m.attempt(run, ctx, d)
		if topic != "" && forward(ctx, sub, d, topic, result) != nil {
			// Parking the result frees the worker, and saves calling the function again.
			d.Emit(queueTopic, parked(d.Key, topic, result))
		}
		return err
	})
}

// attempt makes a queued call. It returns a result to publish, or else what the handler is to return.
func (m *Manager) attempt(run, ctx context.Context, d *brock.Delivery) (topic string, result []byte, err error) {
	c, f, err := m.decodeCall(d)
	if err != nil {
		return "", nil, brock.Permanent(err)
	}
	var rep reply
	attempts := d.Attempt
	if attempts > c.MaxRetries+2 {
		// The count gets this high only through attempts that never returned, as when the process died.
		// One extra attempt was allowed, because a kill may have come from outside.
		attempts, err = attempts-1, errors.New("the function never returned, or the process died while it ran")
	} else {
		message := brock.Message{Payload: bytes.Clone(d.Payload), ContentType: contentType(d.ContentType)}
		header := http.Header{"X-Fission-Invocation-Depth": {"0"}}
		rep, err = f.within(ctx, cmp.Or(c.Timeout, defaultTimeout), Request{Message: message, ID: d.Key, Attempt: attempts}, header, maxResultPayload)
	}

	topic, condition := c.OnFailure, RetriesExhausted
	switch delay, again := c.nextAttempt(d.Attempt, err); {
	case rep.cut != nil && cancelled(ctx):
		return "", nil, ctx.Err()
	case err == nil:
		topic, condition = c.OnSuccess, Success
	case interrupted(run, ctx, err) || isSnooze(err):
		return "", nil, err
	case rep.status/100 == 4 && rep.status != http.StatusRequestTimeout && rep.status != http.StatusTooManyRequests:
		condition = HTTP4xx
	case again:
		return "", nil, brock.RetryAfter(err, delay)
	}
	if err != nil {
		m.logger.Warn("trigger: an async call failed", "id", d.Key, "attempts", attempts, "error", err)
		if len(rep.Payload) == 0 && !rep.overHTTP {
			rep.Payload = fmt.Append(nil, err)
		}
	}
	if topic == "" {
		return "", nil, brock.Permanent(err)
	}
	topic = qualify(c.Namespace, topic)
	e := c.envelope(d.Key, condition, attempts, rep.status)
	e.RequestPayload, e.ResponsePayload, e.ResponseContext.Truncated = d.Payload, rep.Payload, rep.cut != nil
	return topic, e.encode(messageLimit(m.log) - sizeOf(parked(d.Key, topic, nil))), nil
}

func (m *Manager) decodeCall(d *brock.Delivery) (Call, function, error) {
	var stored queuedCall
	if err := json.Unmarshal([]byte(d.Properties[callProperty]), &stored); err != nil {
		return Call{}, nil, fmt.Errorf("this is not a queued call: %w", err)
	}
	c := Call(stored)
	f, err := m.resolve(c.Function)
	return c, f, cmp.Or(c.check(), err)
}

func parked(id, topic string, result []byte) brock.Message {
	return brock.Message{Key: id, Payload: result, ContentType: "application/json", Properties: map[string]string{targetProperty: topic}}
}

// forward acks a delivery and stores its result in one commit, or does neither. It calls
// Ack itself because Run would keep the worker until a full topic had room.
func forward(ctx context.Context, sub *brock.Subscription, d *brock.Delivery, topic string, result []byte) error {
	try := *d // The emit goes on a copy, so that d does not keep it if it is refused.
	try.Emit(topic, brock.Message{Key: d.Key, Payload: result, ContentType: "application/json"})
	err := sub.Ack(context.WithoutCancel(ctx), &try)
	for _, lasting := range []error{brock.ErrSchema, brock.ErrTooLarge, brock.ErrInvalid, brock.ErrNotFound} {
		if errors.Is(err, lasting) {
			return brock.Permanent(err)
		}
	}
	return err
}
