// Package conformance_test holds every Publisher and Subscriber to one set of promises.
// Each back end has a file that starts its servers, runs the suite, and adds its own failures.
package conformance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/trigger"
)

// patience only turns a hang into a failure. No test waits it out.
const patience = 90 * time.Second

// A system is a back end under test.
type system struct {
	// connect returns a client, closed with the test, that creates topics with that many partitions if it has them.
	connect func(t *testing.T, partitions int) trigger.Backend
	// refuses lists the fields that it documents as ErrInvalid.
	refuses []string
}

var suite = map[string]func(*world){
	"EveryFieldIsCarried":              everyFieldIsCarried,
	"NamesDoNotCollide":                namesDoNotCollide,
	"BadInputIsRefused":                badInputIsRefused,
	"FieldsWorkOrAreRefused":           fieldsWorkOrAreRefused,
	"TypedMessagesResolve":             typedMessagesResolve,
	"CursorsStartAndResume":            cursorsStartAndResume,
	"RetriesEndInADeadLetter":          retriesEndInADeadLetter,
	"HandlersSteerRetries":             handlersSteerRetries,
	"AckTimeoutFailsAnAttempt":         ackTimeoutFailsAnAttempt,
	"ASnoozeUsesNoAttempt":             aSnoozeUsesNoAttempt,
	"ASnoozeHoldsBackWhatAModeOrders":  aSnoozeHoldsBackWhatAModeOrders,
	"ALaterVersionEndsASnooze":         aLaterVersionEndsASnooze,
	"ExtendOutlastsTheAckTimeout":      extendOutlastsTheAckTimeout,
	"MaxAttemptTimeEndsAnAttempt":      maxAttemptTimeEndsAnAttempt,
	"JitterShortensBackoffs":           jitterShortensBackoffs,
	"MaxElapsedEndsTheRetries":         maxElapsedEndsTheRetries,
	"FailFailsAnAttempt":               failFailsAnAttempt,
	"RatesWorkOrAreRefused":            ratesWorkOrAreRefused,
	"SchedulesWorkOrAreRefused":        schedulesWorkOrAreRefused,
	"ARelayForwardsAScheduledMessage":  aRelayForwardsAScheduledMessage,
	"EmitsFollowSuccess":               emitsFollowSuccess,
	"ExclusiveKeepsOrder":              exclusiveKeepsOrder,
	"FailoverHandsOver":                failoverHandsOver,
	"SharedBlocksNothing":              sharedBlocksNothing,
	"KeySharedKeepsEachKeyInOrder":     keySharedKeepsEachKeyInOrder,
	"SpansNameTheBackEnd":              spansNameTheBackEnd,
	"StoppingDrains":                   stoppingDrains,
	"NoAckPassesAnUnfinishedMessage":   noAckPassesAnUnfinishedMessage,
	"JoiningAndLeavingLoseNothing":     joiningAndLeavingLoseNothing,
	"ATriggerRunsOnWhatARelayForwards": aTriggerRunsOnWhatARelayForwards,
}

func runSuite(t *testing.T, s system) {
	t.Helper()
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, s, 1))
		})
	}
}

// A world is one test's client, and a namespace that no other test or run has used.
type world struct {
	*testing.T
	system
	client    trigger.Backend
	ctx       context.Context
	namespace string
}

func newWorld(t *testing.T, s system, partitions int) *world {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &world{t, s, s.connect(t, partitions), ctx, "n" + rand.Text()[:10]}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func want[T any](w *world, what string, got, want T) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (w *world) wantError(err, sentinel error, cause string) {
	w.Helper()
	if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), cause) {
		w.Errorf("got error %v, want %v naming %q", err, sentinel, cause)
	}
}

func await[T any](w *world, ch <-chan T) (v T) {
	w.Helper()
	select {
	case v = <-ch:
	case <-w.ctx.Done():
		w.Fatal("what the test waits for never came")
	}
	return v
}

func (w *world) name(topic string) string { return w.namespace + "/" + topic }

func (w *world) publisher(topic string) brock.Publisher {
	w.Helper()
	p, err := w.client.Publisher(w.ctx, w.name(topic))
	w.check(err)
	return p
}

func (w *world) publish(topic string, msgs ...brock.Message) []brock.ID {
	w.Helper()
	ids, err := w.publisher(topic).Publish(w.ctx, msgs...)
	w.check(err)
	return ids
}

func texts(payloads ...string) (msgs []brock.Message) {
	for _, payload := range payloads {
		msgs = append(msgs, brock.Message{Payload: []byte(payload)})
	}
	return msgs
}

// config is for a subscription from the oldest message, with quick retries.
func (w *world) config(topic string, mode brock.Mode) brock.SubscriptionConfig {
	return brock.SubscriptionConfig{Topic: w.name(topic), Name: "s", Mode: mode, Start: brock.Earliest, Retry: brock.Retry{Backoff: 20 * time.Millisecond}}
}

func (w *world) subscribe(cfg brock.SubscriptionConfig) brock.Subscriber {
	w.Helper()
	sub, err := w.client.Subscriber(w.ctx, cfg)
	w.check(err)
	w.Cleanup(func() { _ = sub.Close() })
	return sub
}

// A running subscriber reports each delivery as its handler starts.
type running struct {
	brock.Subscriber
	w      *world
	seen   chan brock.Delivery
	cancel context.CancelFunc
	wait   func() error
}

// run takes a nil handler to ack everything.
func (w *world) run(sub brock.Subscriber, h brock.Handler) *running {
	ctx, cancel := context.WithCancel(w.ctx)
	done := make(chan error, 1)
	r := &running{sub, w, make(chan brock.Delivery, 20_000), cancel, sync.OnceValue(func() error { return <-done })}
	go func() {
		done <- sub.Run(ctx, func(ctx context.Context, d *brock.Delivery) error {
			r.seen <- (brock.Delivery{Record: d.Record, Attempt: d.Attempt})
			if h == nil {
				return nil
			}
			return h(ctx, d)
		})
	}()
	w.Cleanup(func() { _ = r.wait() })
	return r
}

func (w *world) start(cfg brock.SubscriptionConfig, h brock.Handler) *running {
	w.Helper()
	return w.run(w.subscribe(cfg), h)
}

// stop drains and detaches.
func (r *running) stop() {
	r.w.Helper()
	r.cancel()
	r.w.check(errors.Join(r.wait(), r.Close()))
}

func (r *running) next() brock.Delivery {
	r.w.Helper()
	return await(r.w, r.seen)
}

// expect takes the next deliveries, each given as a payload, or as "payload#attempt".
func (r *running) expect(labels ...string) {
	r.w.Helper()
	var got []string
	for _, label := range labels {
		d := r.next()
		got = append(got, string(d.Payload))
		if strings.Contains(label, "#") {
			got[len(got)-1] += fmt.Sprint("#", d.Attempt)
		}
	}
	if !slices.Equal(got, labels) {
		r.w.Fatalf("got deliveries %q, want %q", got, labels)
	}
}

// until takes deliveries up to the first with a payload.
func (r *running) until(payload string) {
	r.w.Helper()
	for d := r.next(); string(d.Payload) != payload; {
		d = r.next()
	}
}

// wantOnly checks what a topic holds, by publishing a mark and reading up to it.
func (w *world) wantOnly(topic string, payloads ...string) {
	w.Helper()
	w.publish(topic, texts("end")...)
	cfg := w.config(topic, brock.Failover)
	cfg.Name = "check"
	r := w.start(cfg, nil)
	r.expect(append(payloads, "end")...)
	r.stop()
}

// refused reports whether the system documents a field as unsupported, and if so checks the error.
func (w *world) refused(field string, err error) bool {
	w.Helper()
	if !slices.Contains(w.refuses, field) {
		w.check(err)
		return false
	}
	w.wantError(err, brock.ErrInvalid, field)
	return true
}

// A tally collects the payloads that have been handled, and closes done when it has n different ones.
type tally struct {
	mu   sync.Mutex
	seen map[string]bool
	n    int
	done chan struct{}
}

func newTally(n int) *tally { return &tally{seen: map[string]bool{}, n: n, done: make(chan struct{})} }

func (t *tally) handle(_ context.Context, d *brock.Delivery) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if payload := string(d.Payload); !t.seen[payload] {
		t.seen[payload] = true
		if len(t.seen) == t.n {
			close(t.done)
		}
	}
	return nil
}

// numbered returns messages whose payloads count up, spread over some keys.
func numbered(from, to, keys int) (msgs []brock.Message) {
	for i := from; i < to; i++ {
		msgs = append(msgs, brock.Message{Key: fmt.Sprint("k", i%keys), Payload: fmt.Append(nil, i)})
	}
	return msgs
}
