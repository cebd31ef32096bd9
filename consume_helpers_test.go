package brock_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

var errDeclined = errors.New("card declined")

// A bubble is a test inside synctest. Its own type tells linters that a function
// taking one is a test body and no helper.
type bubble struct{ *testing.T }

// inBubble runs a parallel test on a new store and a fake clock, so time.Sleep
// takes no time, and a wait that nothing can end fails the test.
func inBubble(t *testing.T, test func(bubble, *store)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(bubble{t}, openStore(t, brock.Options{})) })
}

var modeNames = map[brock.Mode]string{
	brock.Exclusive: "Exclusive", brock.Shared: "Shared", brock.Failover: "Failover", brock.KeyShared: "KeyShared",
}

// inEveryMode is inModes for all four.
func inEveryMode(t *testing.T, test func(bubble, *store, brock.SubscriptionConfig)) {
	t.Helper()
	inModes(t, []brock.Mode{brock.Exclusive, brock.Shared, brock.Failover, brock.KeyShared}, test)
}

// inModes is inBubble once per mode, with a config for "billing" on "orders".
func inModes(t *testing.T, modes []brock.Mode, test func(bubble, *store, brock.SubscriptionConfig)) {
	t.Helper()
	t.Parallel()
	for _, mode := range modes {
		t.Run(modeNames[mode], func(t *testing.T) {
			inBubble(t, func(t bubble, s *store) {
				test(t, s, billingConfig(mode))
			})
		})
	}
}

func billingConfig(mode brock.Mode) brock.SubscriptionConfig {
	return brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: mode, Start: brock.Earliest}
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// wantList is wantEqual for slices, where nil and empty are the same.
func wantList[T any](tb testing.TB, what string, got []T, want ...T) {
	tb.Helper()
	if len(got)+len(want) > 0 {
		wantEqual(tb, what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// lastError returns the error that ends an iterator, if one does.
func lastError[T any](seq func(func(T, error) bool)) (last error) {
	for _, err := range seq {
		last = err
	}
	return last
}

func payloadsOf(records []brock.Record) (payloads []string) {
	for _, r := range records {
		payloads = append(payloads, string(r.Payload))
	}
	return payloads
}

func (s *store) recordsOf(topic string) []brock.Record {
	s.tb.Helper()
	return collect(s.tb, s.topic(topic).Read(s.ctx, brock.ReadOptions{}))
}

func (s *store) topicNames() (names []string) {
	for _, topic := range s.Stats().Topics {
		names = append(names, topic.Name)
	}
	return names
}

func (s *store) partitioned(topic string, partitions int) *brock.Topic {
	return must(s.ConfigureTopic(s.ctx, topic, brock.TopicConfig{Partitions: partitions}))
}

// attemptLabel gives the second attempt at payload "a" as "a#2".
func attemptLabel(d *brock.Delivery) string { return fmt.Sprintf("%s#%d", d.Payload, d.Attempt) }

// wantReady takes all that a consumer can have at this instant, and checks the attemptLabels.
func (s *store) wantReady(sub *brock.Subscription, want ...string) []*brock.Delivery {
	s.tb.Helper()
	ds := s.takeReady(sub, len(want)+10)
	var got []string
	for _, d := range ds {
		got = append(got, attemptLabel(d))
	}
	if !reflect.DeepEqual(got, want) {
		s.tb.Fatalf("ready: got %q, want %q", got, want)
	}
	return ds
}

// takeReady is a ReceiveBatch that lets no time pass. It needs a bubble.
func (s *store) takeReady(sub *brock.Subscription, limit int) []*brock.Delivery {
	s.tb.Helper()
	synctest.Wait()
	ctx, cancel := context.WithCancel(s.ctx)
	var ds []*brock.Delivery
	done := inBackground(func() (err error) {
		ds, err = sub.ReceiveBatch(ctx, limit)
		return err
	})
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		check(s.tb, err)
	}
	return ds
}

// inBackground starts f and returns once it has ended or everything is blocked. It needs a bubble.
func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

// A runner is a Run in the background that notes each call of its handler.
type runner struct {
	cancel context.CancelFunc
	done   <-chan error

	mu    sync.Mutex
	calls []string
}

func (s *store) startRun(sub *brock.Subscription, h brock.Handler) *runner {
	ctx, cancel := context.WithCancel(s.ctx)
	r := &runner{cancel: cancel}
	start := time.Now()
	r.done = inBackground(func() error {
		return sub.Run(ctx, func(ctx context.Context, d *brock.Delivery) error {
			r.mu.Lock()
			r.calls = append(r.calls, fmt.Sprintf("%s at %v", attemptLabel(d), time.Since(start)))
			r.mu.Unlock()
			return h(ctx, d)
		})
	})
	return r
}

// seen returns the calls so far, each as "a#2 at 500ms", timed from the start of the Run.
func (r *runner) seen() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]string(nil), r.calls...)
}

func (r *runner) stop() error {
	r.cancel()
	return <-r.done
}

func alwaysAck(context.Context, *brock.Delivery) error  { return nil }
func alwaysFail(context.Context, *brock.Delivery) error { return errDeclined }

func untilCancelled(ctx context.Context, _ *brock.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}

// ackAfter returns a handler that takes that long, whatever its context says.
func ackAfter(d time.Duration) brock.Handler {
	return func(context.Context, *brock.Delivery) error {
		time.Sleep(d)
		return nil
	}
}

// rejectReady dead-letters all that a consumer can have at this instant.
func (s *store) rejectReady(sub *brock.Subscription) {
	s.tb.Helper()
	for _, d := range s.takeReady(sub, 1000) {
		check(s.tb, sub.Nack(s.ctx, d, brock.Permanent(errDeclined)))
	}
}

// wantLetters checks the payloads on the dead-letter list of a subscription on "orders".
func (s *store) wantLetters(subscription string, want ...string) []brock.DeadRecord {
	s.tb.Helper()
	letters := collect(s.tb, s.topic("orders").DeadLetters(s.ctx, subscription))
	var got []string
	for _, letter := range letters {
		got = append(got, string(letter.Payload))
	}
	if !reflect.DeepEqual(got, want) {
		s.tb.Fatalf("dead letters of %s: got %.40q, want %.40q", subscription, got, want)
	}
	return letters
}
