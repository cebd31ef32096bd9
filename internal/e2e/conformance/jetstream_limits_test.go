package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/jetstream"
)

// A natsSite is a single server that was started from a config file, and a client of it.
type natsSite struct {
	*world
	servers  *natsServers
	warnings *testkit.LogBook
	bare     js.JetStream
	// configure rewrites the config file.
	configure func(settings string)
}

// newNATSSite takes settings for the server's jetstream block, and for the rest of its file.
func newNATSSite(t *testing.T, jetStream, settings string, opts jetstream.Options) *natsSite {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	site := &natsSite{warnings: new(testkit.LogBook)}
	site.configure = func(settings string) {
		text := fmt.Sprintf("listen: \"127.0.0.1:-1\"\njetstream {store_dir: %q\n%s}\n%s", dir, jetStream, settings)
		must(0, os.WriteFile(file, []byte(text), 0o600))
	}
	site.configure(settings)
	serverOpts := must(server.ProcessConfigFile(file))
	serverOpts.NoLog, serverOpts.NoSigs = true, true
	site.servers = startNATS(t, serverOpts)
	opts.Logger = site.warnings.Logger()
	site.world = newWorld(t, site.servers.system(opts), 1)
	site.bare = site.servers.bare(t)
	return site
}

// natsAccount puts every client in an account with the given JetStream limits.
func natsAccount(limits string) string {
	return "accounts {A {jetstream {" + limits + "}, users [{user: a, password: a}]}}\nno_auth_user: a\n"
}

func (s *natsSite) stream(topic string) js.Stream {
	name, _ := s.streamOf(topic)
	return must(s.bare.Stream(s.ctx, name))
}

// create makes a topic's stream as an operator would.
func (s *natsSite) create(topic string, cfg js.StreamConfig) js.Stream {
	name, subject := s.streamOf(topic)
	cfg.Name, cfg.Subjects = name, []string{subject}
	return must(s.bare.CreateStream(s.ctx, cfg))
}

// exercise takes a message through a mark, a retry and a dead letter, and so uses every kind of stream.
func (s *natsSite) exercise() {
	s.Helper()
	cfg := s.config("t", brock.Shared)
	cfg.SkipOutdated, cfg.Retry.MaxAttempts = true, 2
	s.publish("t", versionAt("a", 1))
	r := s.start(cfg, func(context.Context, *brock.Delivery) error { return errDeclined })
	r.expect("a@1#1", "a@1#2")
	letters := s.start(s.config("t-s-DLQ", brock.Failover), nil)
	letters.expect("a@1")
	letters.stop()
	r.stop()
	s.check(s.subscribe(cfg).Close()) // Attaching again must fit the limits too.
}

func TestJetStreamGivesStreamsARequiredSize(t *testing.T) {
	t.Parallel()
	for limits, size := range map[string]int64{"max_file: 64MB": 4 << 20, "max_file: 64MB, disk_max_stream_bytes: 1MB": 1 << 20} {
		s := newNATSSite(t, "", natsAccount("max_bytes_required: true, "+limits), jetstream.Options{})
		s.exercise()
		want(s.world, limits, s.stream("t").CachedInfo().Config.MaxBytes, size)
		want(s.world, "warnings", s.warnings.Count(fmt.Sprint("bytes=", size)), 1)
	}
}

func TestJetStreamTakesASizeForTopics(t *testing.T) {
	t.Parallel()
	s := newNATSSite(t, "", natsAccount("max_bytes_required: true, max_file: 64MB, disk_max_stream_bytes: 8MB"), jetstream.Options{MaxBytes: 10_000})
	s.exercise()
	sizes := []int64{s.stream("t").CachedInfo().Config.MaxBytes, s.stream("t-s-DLQ").CachedInfo().Config.MaxBytes}
	want(s.world, "sizes", sizes, []int64{10_000, 4 << 20})
	s.wantError(errorOf(s.publisher("t").Publish(s.ctx, brock.Message{Payload: make([]byte, 10_000)})), brock.ErrBacklogFull, "maximum bytes")

	err := errorOf(s.over(s.servers.link(), jetstream.Options{MaxBytes: 9 << 20}).client.Publisher(s.ctx, "large"))
	want(s.world, fmt.Sprint("the error ", err, " names the option"), strings.Contains(fmt.Sprint(err), "MaxBytes 9437184"), true)
}

func TestJetStreamFitsAShortDuplicateWindow(t *testing.T) {
	t.Parallel()
	s := newNATSSite(t, `limits {duplicate_window: "5m"}`, "", jetstream.Options{})
	s.exercise()
	want(s.world, "window", s.stream("t").CachedInfo().Config.Duplicates, 5*time.Minute)
	want(s.world, "warnings", s.warnings.Count("window=5m0s"), 1)
	once := brock.Message{DedupKey: "d"}
	want(s.world, "a duplicate's ID", s.publish("t", once), s.publish("t", once))
}

func TestJetStreamFitsALimitOnUnackedMessages(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]struct{ server, account, stream int }{
		"Server":  {server: 5},
		"Account": {account: 5},
		"Stream":  {stream: 5},
		"All":     {server: 50, account: 20, stream: 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newNATSSite(t, fmt.Sprintf("limits {max_ack_pending: %d}", limits.server), natsAccount(fmt.Sprint("max_ack_pending: ", limits.account)), jetstream.Options{})
			stream := s.create("t", js.StreamConfig{ConsumerLimits: js.StreamConsumerLimits{MaxAckPending: limits.stream}})
			s.exercise()
			want(s.world, "limit", must(stream.Consumer(s.ctx, "s")).CachedInfo().Config.MaxAckPending, 5)
			want(s.world, "warnings", s.warnings.Count("limit=5\n"), 1)

			all := newTally(100)
			s.publish("t", numbered(0, 100, 1)...)
			s.start(s.config("t", brock.Shared), all.handle)
			await(s.world, all.done)
			s.check(must(s.client.(*jetstream.Client).Follow(s.ctx, s.name("t"), func(brock.Record) {})).Sync(s.ctx))
		})
	}
}

func TestJetStreamSurvivesALoweredMaxPayload(t *testing.T) {
	t.Parallel()
	small, large := brock.Message{Payload: []byte("small")}, brock.Message{Payload: make([]byte, 200_000)}
	for name, publish := range map[string]func(*natsSite){
		"Alone": func(s *natsSite) {
			s.wantError(errorOf(s.publisher("t").Publish(s.ctx, large)), brock.ErrTooLarge, "max_payload has been lowered to 65536")
		},
		"InABatch": func(s *natsSite) {
			s.wantError(errorOf(s.publisher("t").Publish(s.ctx, small, small, large, small)), brock.ErrTooLarge, "65536")
			want(s.world, "stored", s.stream("t").CachedInfo().State.Msgs, 2)
		},
		"InAnEmit": func(s *natsSite) {
			s.publish("in", small)
			s.start(s.config("in", brock.Shared), func(_ context.Context, d *brock.Delivery) error {
				d.Emit("t", large)
				return nil
			})
			s.start(s.config("in-s-DLQ", brock.Shared), nil).expect("small")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newNATSSite(t, "", "", jetstream.Options{})
			cfg := s.config("other", brock.Exclusive)
			r, followed := s.start(cfg, nil), make(chan string, 10)
			client := s.client.(*jetstream.Client)
			must(client.Follow(s.ctx, cfg.Topic, func(r brock.Record) { followed <- string(r.Payload) }))
			s.publisher("t")
			s.configure("max_payload: 65536")
			s.check(s.servers.running()[0].Reload())

			publish(s)
			s.wantError(errorOf(s.publisher("t").Publish(s.ctx, small, large)), brock.ErrTooLarge, "message 1")

			// All else that the client was doing goes on.
			s.publish("other", texts("later")...)
			r.expect("later")
			want(s.world, "followed", await(s.world, followed), "later")
			s.wantError(errorOf(s.over(s.servers.link(), jetstream.Options{}).client.Subscriber(s.ctx, cfg)), brock.ErrBusy, "Exclusive")
			want(s.world, "warnings", s.warnings.Count("lowered its max_payload"), 1)
		})
	}
}

func TestJetStreamHeedsAnAccountsMaxPayload(t *testing.T) {
	t.Parallel()
	s := newNATSSite(t, "", "accounts {A {jetstream: on, limits {max_payload: 65536}, users [{user: a, password: a}]}}\nno_auth_user: a", jetstream.Options{})
	s.wantError(errorOf(s.publisher("t").Publish(s.ctx, brock.Message{Payload: make([]byte, 200_000)})), brock.ErrTooLarge, "")
	s.exercise()
}

func TestJetStreamKeepsSubscriptionsFromExpiring(t *testing.T) {
	t.Parallel()
	s := newNATSSite(t, "", "", jetstream.Options{})
	expiring := js.StreamConfig{ConsumerLimits: js.StreamConsumerLimits{InactiveThreshold: time.Hour}}
	stream, cfg := s.create("t", expiring), s.config("t", brock.Shared)
	s.wantError(errorOf(s.client.Subscriber(s.ctx, cfg)), brock.ErrInvalid, "inactive_threshold of 1h")
	want(s.world, "consumers", must(stream.Info(s.ctx)).State.Consumers, 0)

	// A consumer that has inherited the limit is refused too, and sheds it once the stream has.
	must(stream.CreateConsumer(s.ctx, js.ConsumerConfig{Durable: "s"}))
	s.wantError(errorOf(s.client.Subscriber(s.ctx, cfg)), brock.ErrInvalid, "inactive_threshold of 1h")
	lifted := stream.CachedInfo().Config
	lifted.ConsumerLimits.InactiveThreshold = 0
	must(s.bare.UpdateStream(s.ctx, lifted))
	s.subscribe(cfg)
	want(s.world, "threshold", must(stream.Consumer(s.ctx, "s")).CachedInfo().Config.InactiveThreshold, 0)

	s.create("letters", expiring)
	cfg.Name, cfg.DeadLetter = "watched", brock.DeadLetter{Topic: "letters", InitialSubscription: "ops"}
	s.wantError(errorOf(s.client.Subscriber(s.ctx, cfg)), brock.ErrInvalid, "inactive_threshold of 1h")
}

func TestJetStreamCountsWhatATopicDrops(t *testing.T) {
	t.Parallel()
	// expire has the server drop all that the topic holds now, by its age.
	expire := func(s *natsSite) {
		stream := s.stream("t")
		cfg := stream.CachedInfo().Config
		brief := cfg
		brief.MaxAge, brief.Duplicates = 100*time.Millisecond, 100*time.Millisecond
		must(s.bare.UpdateStream(s.ctx, brief))
		pollNATS(s, func() bool { return must(stream.Info(s.ctx)).State.Msgs == 0 })
		must(s.bare.UpdateStream(s.ctx, cfg))
	}
	for name, test := range map[string]struct {
		mode brock.Mode
		lost int64
		// lose leaves the subscription with no consumer.
		lose func(*natsSite, brock.SubscriptionConfig)
	}{
		"WithNoConsumer": {brock.Shared, 3, func(s *natsSite, cfg brock.SubscriptionConfig) {
			s.check(s.subscribe(cfg).Close())
			s.publish("t", texts("a", "b", "c")...)
			expire(s)
		}},
		"BehindAHandler": {brock.Exclusive, 2, func(s *natsSite, cfg brock.SubscriptionConfig) {
			s.publish("t", texts("slow", "b", "c")...)
			expired := make(chan struct{})
			r := s.start(cfg, func(context.Context, *brock.Delivery) error {
				<-expired
				return nil
			})
			r.expect("slow")
			expire(s)
			close(expired)
			s.publish("t", texts("d")...)
			r.expect("d")
			r.stop()
		}},
		"WaitingForARetry": {brock.Shared, 1, func(s *natsSite, cfg brock.SubscriptionConfig) {
			s.publish("t", texts("fails", "passes")...)
			r := s.start(cfg, func(_ context.Context, d *brock.Delivery) error {
				if string(d.Payload) == "fails" {
					return brock.RetryAfter(errDeclined, time.Hour)
				}
				return nil
			})
			r.expect("fails", "passes")
			expire(s)
			r.stop()
		}},
		"HandedBack": {brock.Shared, 2, func(s *natsSite, cfg brock.SubscriptionConfig) {
			cfg.DrainTimeout = time.Millisecond
			s.publish("t", texts("a", "b")...)
			r := s.start(cfg, func(ctx context.Context, _ *brock.Delivery) error {
				<-ctx.Done()
				return ctx.Err()
			})
			r.expect("a")
			r.stop()
			expire(s)
		}},
		"AfterTheirAcks": {brock.Shared, 0, func(s *natsSite, cfg brock.SubscriptionConfig) {
			s.publish("t", texts("a", "b")...)
			all := newTally(2)
			r := s.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
				if d.Attempt == 1 {
					return errDeclined
				}
				return all.handle(ctx, d)
			})
			await(s.world, all.done)
			r.stop()
			expire(s)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newNATSSite(t, "", "", jetstream.Options{MaxAge: time.Hour})
			cfg := s.config("t", test.mode)
			test.lose(s, cfg)
			for _, payload := range []string{"next", "and none is counted again"} {
				s.publish("t", texts(payload)...)
				r := s.start(cfg, nil)
				r.expect(payload)
				r.stop()
				want(s.world, "gap", s.client.(*jetstream.Client).Stats().Gap, test.lost)
			}
			want(s.world, "warnings", s.warnings.Count("has lost messages"), int(min(test.lost, 1)))
			want(s.world, "warnings with the figure", s.warnings.Count(fmt.Sprint("messages=", test.lost)), int(min(test.lost, 1)))
		})
	}
}

func TestJetStreamRebuildsOnlyFromTopicsThatKeepEverything(t *testing.T) {
	t.Parallel()
	s := newNATSSite(t, "", "", jetstream.Options{MaxAge: time.Hour})
	client := s.client.(*jetstream.Client)
	try := func(topic string) []error {
		cfg := s.config(topic, brock.Failover)
		cfg.ReadCompacted = true
		return []error{errorOf(client.Subscriber(s.ctx, cfg)), errorOf(client.Follow(s.ctx, cfg.Topic, func(brock.Record) {}))}
	}
	for setting, cfg := range map[string]js.StreamConfig{
		"max_age":              {MaxAge: time.Hour},
		"max_msgs":             {MaxMsgs: 10},
		"max_bytes":            {MaxBytes: 10_000},
		"max_msgs_per_subject": {MaxMsgsPerSubject: 10},
		"retention":            {Retention: js.InterestPolicy},
	} {
		topic := strings.ReplaceAll(setting, "_", "-")
		s.create(topic, cfg)
		for _, err := range try(topic) {
			s.wantError(err, brock.ErrInvalid, setting+" is")
		}
	}
	s.create("refusing", js.StreamConfig{MaxMsgs: 10, Discard: js.DiscardNew})
	s.check(errors.Join(append(try("refusing"), try("new")...)...))
	s.wantError(client.KeepNamespace("a/b/c"), brock.ErrInvalid, "namespace")
}
