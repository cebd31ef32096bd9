package relay_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/relay"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

type publisherFunc func(context.Context, ...brock.Message) ([]brock.ID, error)

func (f publisherFunc) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	return f(ctx, msgs...)
}

// A pair is two Logs, each with a topic "t". The far one takes messages of up to 100 bytes.
type pair struct {
	t         *testing.T
	ctx       context.Context
	log, far  *brock.Log
	from, dst *brock.Topic
}

func inBubble(t *testing.T, cfg brock.TopicConfig, test func(pair)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		open := func(limit int) *brock.Log {
			log := must(brock.Open(t.TempDir(), brock.Options{NoSync: true, MaxMessageBytes: limit, Logger: slog.New(slog.DiscardHandler)}))
			t.Cleanup(func() { _ = log.Close() })
			return log
		}
		p := pair{t: t, ctx: t.Context(), log: open(0), far: open(100)}
		p.from, p.dst = must(p.log.ConfigureTopic(p.ctx, "t", cfg)), must(p.far.Topic(p.ctx, "t"))
		test(p)
	})
}

func (p pair) start(cfg relay.Config) (r *relay.Relay, stop func() error) {
	cfg.Topic = "t"
	r = must(relay.New(p.ctx, p.log, cfg))
	ctx, cancel := context.WithCancel(p.ctx)
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	synctest.Wait()
	return r, func() error {
		cancel()
		return <-done
	}
}

func (p pair) arrived() (msgs []brock.Message) {
	for r, err := range p.dst.Read(p.ctx, brock.ReadOptions{}) {
		msgs = append(msgs, must(r, err).Message)
	}
	return msgs
}

func numbered(n int) []brock.Message {
	msgs := make([]brock.Message, n)
	for i := range msgs {
		msgs[i] = brock.Message{Key: fmt.Sprint("k", i%7), Payload: fmt.Append(nil, i)}
	}
	return msgs
}

func TestABacklogMovesWholeInBatches(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		msgs := append(numbered(248), brock.Message{Key: "deleted"}, brock.Message{
			Key: "k", Payload: []byte{2}, Schema: `"int"`, ContentType: "avro/binary", Properties: map[string]string{"a": "b"}, EventTime: time.Unix(5, 6).UTC(),
		})
		must(p.from.Publish(p.ctx, msgs[:249]...))
		must(p.from.Publish(p.ctx, msgs[249]))
		var sizes []int
		r, stop := p.start(relay.Config{BatchSize: 83, To: publisherFunc(func(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
			sizes = append(sizes, len(msgs))
			return p.dst.Publish(ctx, msgs...)
		})})
		want(t, "second Run", errors.Is(r.Run(p.ctx), brock.ErrBusy), true)
		want(t, "stop", stop(), nil)
		want(t, "batches", sizes, []int{83, 83, 83, 1})
		want(t, "messages", p.arrived(), msgs)
		want(t, "stats", r.Stats(), relay.Stats{Sent: 250})
		want(t, "backlog", p.from.Stats().Subscriptions[0].Backlog, 0)
	})
}

func TestAnOutageLosesNothingAndKeepsOrder(t *testing.T) {
	backstops := brock.Retention{MaxBacklog: 5, MaxAge: time.Second, StalledAfter: time.Second}
	inBubble(t, brock.TopicConfig{Partitions: 3, Retention: backstops}, func(p pair) {
		t := p.t
		var up atomic.Bool
		var calls int
		r, stop := p.start(relay.Config{BatchSize: 10, Dedup: true, To: publisherFunc(func(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
			switch calls++; {
			case !up.Load() && calls%2 == 0:
				<-ctx.Done()
				return nil, ctx.Err()
			case !up.Load():
				return nil, brock.Permanent(errors.New("connection refused"))
			case calls%3 == 0:
				must(p.dst.Publish(ctx, msgs[:len(msgs)/2]...))
				return nil, errors.New("connection reset")
			}
			return p.dst.Publish(ctx, msgs...)
		})})
		must(p.from.Publish(p.ctx, numbered(100)...))
		time.Sleep(5 * time.Minute)
		want(t, "reports the outage", r.Stats().Err != nil && r.Stats().Failures > 10, true)
		up.Store(true)
		time.Sleep(time.Minute)
		want(t, "stop", stop(), nil)

		byKey := func(msgs []brock.Message) map[string]string {
			payloads := map[string]string{}
			for _, m := range msgs {
				payloads[m.Key] += string(m.Payload) + " "
			}
			return payloads
		}
		want(t, "messages", byKey(p.arrived()), byKey(numbered(100)))
		stats := p.from.Stats().Subscriptions[0]
		want(t, "backlog, gap and dead letters", [3]int64{stats.Backlog, stats.Gap, stats.DeadLettered}, [3]int64{})
		want(t, "error", r.Stats().Err, nil)
	})
}

func TestOnlyARefusedMessageIsDeadLettered(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		msgs := numbered(9)
		must(p.from.Publish(p.ctx, msgs[:6]...))
		must(p.from.Publish(p.ctx, brock.Message{Key: "large", Payload: make([]byte, 101)}))
		must(p.from.Publish(p.ctx, msgs[6:]...))
		_, stop := p.start(relay.Config{To: p.dst})
		want(t, "stop", stop(), nil)
		want(t, "messages", p.arrived(), msgs)
		var letters []string
		for d, err := range p.from.DeadLetters(p.ctx, "relay") {
			letters = append(letters, fmt.Sprintf("%s %t", must(d, err).Key, strings.Contains(d.Cause, "MaxMessageBytes")))
		}
		want(t, "letters", letters, []string{"large true"})
	})
}

func TestStopping(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		taking := func(d time.Duration) relay.Config {
			return relay.Config{To: publisherFunc(func(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
				select {
				case <-time.After(d):
				case <-ctx.Done():
				}
				return p.dst.Publish(ctx, msgs...)
			})}
		}
		must(p.from.Publish(p.ctx, numbered(3)...))
		_, stop := p.start(taking(time.Hour))
		start := time.Now()
		want(t, "stop", stop(), nil)
		want(t, "drain", time.Since(start), 5*time.Second)
		want(t, "kept", p.from.Stats().Subscriptions[0].Backlog, 3)

		_, stop = p.start(taking(time.Second))
		want(t, "stop", stop(), nil)
		want(t, "drained", p.from.Stats().Subscriptions[0].Backlog, 0)

		must(p.from.Publish(p.ctx, numbered(1)...))
		must(0, p.far.Close())
		want(t, "closed destination", errors.Is(must(relay.New(p.ctx, p.log, relay.Config{Topic: "t", To: p.dst})).Run(p.ctx), brock.ErrClosed), true)

		down := publisherFunc(func(context.Context, ...brock.Message) ([]brock.ID, error) { return nil, errors.New("down") })
		time.AfterFunc(time.Minute, func() { must(0, p.log.Close()) })
		want(t, "closed Log", must(relay.New(p.ctx, p.log, relay.Config{Topic: "t", To: down})).Run(p.ctx), nil)
	})
}

func TestANilContextIsRefused(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		var none context.Context
		cfg := relay.Config{Topic: "t", To: p.dst}
		_, err := relay.New(none, p.log, cfg)
		want(t, "New", errors.Is(err, brock.ErrInvalid), true)
		want(t, "Run", errors.Is(must(relay.New(p.ctx, p.log, cfg)).Run(none), brock.ErrInvalid), true)
	})
}

func TestEachTurnOfAScheduleIsSentAsAPlainMessage(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		sent := make(chan brock.Message, 10)
		_, stop := p.start(relay.Config{Dedup: true, To: publisherFunc(func(_ context.Context, msgs ...brock.Message) ([]brock.ID, error) {
			for _, m := range msgs {
				sent <- m
			}
			return make([]brock.ID, len(msgs)), nil
		})})
		began := time.Now()
		must(p.from.Publish(p.ctx, brock.Message{Payload: []byte("tick"), Schedule: &brock.Schedule{Name: "clock", Cron: "@every 1m"}}))
		first, second := <-sent, <-sent
		want(t, "time of the second turn", time.Since(began).Round(time.Second), 2*time.Minute)
		want(t, "schedule", first.Schedule, nil)
		want(t, "name", first.Properties["brock.schedule.name"], "clock")
		want(t, "the turns share a DedupKey", first.DedupKey == second.DedupKey, false)
		want(t, "stop", stop(), nil)
	})
}

func TestADestinationsSnoozeIsAnOutageLikeAnyOther(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		must(p.from.Publish(p.ctx, numbered(3)...))
		began, waited := time.Now(), make(chan time.Duration, 1)
		var calls atomic.Int64
		r, stop := p.start(relay.Config{To: publisherFunc(func(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
			if calls.Add(1) == 1 {
				return nil, brock.Snooze(time.Hour)
			}
			waited <- time.Since(began)
			return p.dst.Publish(ctx, msgs...)
		})})
		want(t, "the wait is the relay's own", <-waited < time.Second, true)
		want(t, "stop", stop(), nil)
		want(t, "messages", p.arrived(), numbered(3))
		want(t, "stats", r.Stats(), relay.Stats{Sent: 3, Failures: 1})
	})
}

func TestAPausedRelaySendsNothingUntilItIsResumed(t *testing.T) {
	inBubble(t, brock.TopicConfig{}, func(p pair) {
		t := p.t
		_, stop := p.start(relay.Config{To: p.dst})
		want(t, "pause", p.from.Pause(p.ctx, "relay"), nil)
		must(p.from.Publish(p.ctx, numbered(3)...))
		synctest.Wait()
		want(t, "while paused", p.arrived(), nil)
		want(t, "resume", p.from.Resume(p.ctx, "relay"), nil)
		synctest.Wait()
		want(t, "stop", stop(), nil)
		want(t, "afterwards", p.arrived(), numbered(3))
	})
}
