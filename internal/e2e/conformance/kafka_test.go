package conformance_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/kafka"
	"github.com/brock/brock/trigger"
)

// kafkaBrokersVariable names a real cluster for the suite: addresses, with commas between.
// The suite leaves its topics and groups behind, under names that start with "public.n", or with "n" and ten capitals or digits.
const kafkaBrokersVariable = "BROCK_KAFKA_BROKERS"

func TestKafka(t *testing.T) {
	t.Parallel()
	brokers := strings.FieldsFunc(os.Getenv(kafkaBrokersVariable), func(r rune) bool { return r == ',' || r == ' ' })
	if len(brokers) == 0 {
		brokers = startKfake(t).ListenAddrs()
	}
	s := system{
		refuses: []string{"DedupKey", "NonDurable", "Schedule", "Rate", "KeyRate"},
		connect: func(t *testing.T, partitions int) trigger.Backend {
			t.Helper()
			return openKafka(t, kafka.Options{Brokers: brokers, Partitions: partitions})
		},
	}
	runSuite(t, s)
	runMeshSuite(t, s)
}

// openKafka returns a client that rebalances and retries quickly.
func openKafka(tb testing.TB, opts kafka.Options) *kafka.Client {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	opts.ClientOptions = append([]kgo.Opt{
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, opts.ClientOptions...)
	client := must(kafka.Open(opts))
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

// A fakeKafka is three brokers on loopback, which can be restarted on the same ports.
type fakeKafka struct {
	*kfake.Cluster
	opts    []kfake.Opt
	sockets []*net.TCPListener // kept open, so that nobody else takes a port during a restart
	down    atomic.Bool
	refused chan struct{} // gets a value for each connection refused while down
}

func startKfake(tb testing.TB, opts ...kfake.Opt) *fakeKafka {
	tb.Helper()
	if os.Getenv(kafkaBrokersVariable) != "" {
		tb.Skip("this needs kfake, and " + kafkaBrokersVariable + " is set")
	}
	k := &fakeKafka{opts: opts, refused: make(chan struct{})}
	for range 3 {
		socket := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
		tb.Cleanup(func() { _ = socket.Close() })
		k.sockets = append(k.sockets, socket)
	}
	k.start()
	tb.Cleanup(func() { k.Close() })
	return k
}

func (k *fakeKafka) start() {
	sockets := k.sockets
	listen := kfake.ListenFn(func(string, string) (net.Listener, error) {
		file := must(sockets[0].File())
		defer func() { _ = file.Close() }()
		sockets = sockets[1:]
		return net.FileListener(file)
	})
	k.Cluster = kfake.MustCluster(append(slices.Clone(k.opts), kfake.NumBrokers(len(sockets)), listen)...)
	k.down.Store(false)
}

func (k *fakeKafka) stop() {
	k.down.Store(true)
	k.Close()
}

// dial answers for the held ports as closed ones would.
func (k *fakeKafka) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !k.down.Load() {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	select {
	case k.refused <- struct{}{}:
	default:
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

// A kafkaWorld is a world with a cluster of its own, and a plain client to look behind the back end.
type kafkaWorld struct {
	*world
	cluster  *fakeKafka
	opts     kafka.Options
	raw      *kgo.Client
	admin    *kadm.Client
	warnings chan string
}

type kafkaWarnings chan string

func (w kafkaWarnings) Write(line []byte) (int, error) {
	select {
	case w <- string(line):
	default:
	}
	return len(line), nil
}

func newKafkaWorld(t *testing.T, opts kafka.Options, clusterOpts ...kfake.Opt) *kafkaWorld {
	t.Helper()
	t.Parallel()
	w := &kafkaWorld{cluster: startKfake(t, clusterOpts...), warnings: make(chan string, 1000)}
	opts.Brokers, opts.Logger = w.cluster.ListenAddrs(), slog.New(slog.NewTextHandler(kafkaWarnings(w.warnings), nil))
	opts.ClientOptions = append(opts.ClientOptions, kgo.Dialer(w.cluster.dial))
	w.opts = opts
	w.world = newWorld(t, system{connect: func(t *testing.T, _ int) trigger.Backend {
		t.Helper()
		return openKafka(t, opts)
	}}, 0)
	w.raw = w.rawClient()
	w.admin = kadm.NewClient(w.raw)
	return w
}

func (w *kafkaWorld) rawClient(opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(slices.Concat(w.opts.ClientOptions, opts, []kgo.Opt{kgo.SeedBrokers(w.opts.Brokers...)})...))
	w.Cleanup(client.Close)
	return client
}

// another returns the same world as a second process would see it.
func (w *kafkaWorld) another(edit func(*kafka.Options)) *world {
	opts, other := w.opts, *w.world
	opts.ClientOptions = slices.Clone(opts.ClientOptions)
	edit(&opts)
	other.client = openKafka(w.T, opts)
	return &other
}

// onBroker returns Kafka's name for a topic, or with ".s" after it for a group.
func (w *kafkaWorld) onBroker(name string) string { return "public." + w.namespace + "." + name }

// awaitWarning returns the next line of the log that has a text.
func (w *kafkaWorld) awaitWarning(text string) (line string) {
	w.Helper()
	for !strings.Contains(line, text) {
		line = await(w.world, w.warnings)
	}
	return line
}

// wantNoWarning checks the lines that have been logged so far. A slow machine may add others, about waits.
func (w *kafkaWorld) wantNoWarning(text string) {
	w.Helper()
	for len(w.warnings) > 0 {
		if line := <-w.warnings; strings.Contains(line, text) {
			w.Errorf("unwanted warning: %s", line)
		}
	}
}

func containing(text string) func(string) bool {
	return func(line string) bool { return strings.Contains(line, text) }
}

// committed returns the offset of subscription s in a partition of t.
func (w *kafkaWorld) committed(partition int32) int64 {
	return w.cluster.GroupInfo(w.onBroker("t.s")).Commits[w.onBroker("t")][partition].Offset
}

func (w *kafkaWorld) awaitCommit(partition int32, offset int64) {
	w.Helper()
	w.check(errorOf(w.cluster.WaitGroupInfo(w.ctx, w.onBroker("t.s"), func(g *kfake.GroupInfo) bool {
		return g != nil && g.Commits[w.onBroker("t")][partition].Offset == offset
	})))
}
