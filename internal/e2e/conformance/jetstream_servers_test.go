package conformance_test

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/brock/brock/jetstream"
	"github.com/brock/brock/trigger"
)

// natsServers is a JetStream cluster on loopback, or a single server.
type natsServers struct {
	mu   sync.Mutex
	live []*server.Server
}

func natsOptions(tb testing.TB) *server.Options {
	tb.Helper()
	return &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: tb.TempDir()}
}

func startNATS(tb testing.TB, opts *server.Options) *natsServers {
	tb.Helper()
	n := new(natsServers)
	n.start(tb, opts)
	return n
}

func startNATSCluster(tb testing.TB) *natsServers {
	tb.Helper()
	// Every member needs a route to start with, so the first gets one to a listener that never answers.
	nobody := must(net.Listen("tcp", "127.0.0.1:0"))
	tb.Cleanup(func() { _ = nobody.Close() })
	n, routes := new(natsServers), []*url.URL{{Scheme: "nats", Host: nobody.Addr().String()}}
	for i := range 3 {
		opts := natsOptions(tb)
		opts.ServerName, opts.Routes = fmt.Sprint("n", i), slices.Clone(routes)
		opts.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}
		routes = append(routes[:i], &url.URL{Scheme: "nats", Host: n.start(tb, opts).ClusterAddr().String()})
	}
	n.find(tb, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	return n
}

func (n *natsServers) start(tb testing.TB, opts *server.Options) *server.Server {
	tb.Helper()
	s := must(server.NewServer(opts.Clone()))
	tb.Cleanup(func() { n.stop(s) })
	s.Start()
	if !s.ReadyForConnections(patience) {
		tb.Fatal("the server did not start")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.live = append(n.live, s)
	return s
}

func (n *natsServers) stop(s *server.Server) {
	n.mu.Lock()
	n.live = slices.DeleteFunc(slices.Clone(n.live), func(other *server.Server) bool { return other == s })
	n.mu.Unlock()
	s.Shutdown()
	s.WaitForShutdown()
}

func (n *natsServers) running() []*server.Server {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.live
}

func (n *natsServers) find(tb testing.TB, match func(*server.Server) bool) (found *server.Server) {
	tb.Helper()
	pollNATS(tb, func() bool {
		servers := n.running()
		if i := slices.IndexFunc(servers, match); i >= 0 {
			found = servers[i]
		}
		return found != nil
	})
	return found
}

// pollNATS waits for a state of the servers, which they give no signal of.
func pollNATS(tb testing.TB, reached func() bool) {
	tb.Helper()
	for tick, end := time.Tick(10*time.Millisecond), time.Now().Add(patience); !reached(); {
		if (<-tick).After(end) {
			tb.Fatal("the servers never came to the state that the test waits for")
		}
	}
}

// A natsLink is a client's network. Whatever the address, it reaches the running servers in turn, and nothing else.
type natsLink struct {
	servers *natsServers
	turn    atomic.Int32
	severed atomic.Bool
	// fuse, if positive, is how many more bytes get through before the connection breaks.
	fuse atomic.Int64
	conn atomic.Pointer[net.Conn]
}

var natsLinks atomic.Int32

func (n *natsServers) link() *natsLink {
	l := &natsLink{servers: n}
	l.turn.Store(natsLinks.Add(1))
	return l
}

func (l *natsLink) Dial(network, _ string) (net.Conn, error) {
	servers := l.servers.running()
	if len(servers) == 0 || l.severed.Load() {
		return nil, errors.New("no server is in reach")
	}
	conn, err := net.Dial(network, servers[int(l.turn.Add(1))%len(servers)].Addr().String())
	if err != nil {
		return nil, err
	}
	l.conn.Store(&conn)
	return fusedNATSConn{conn, l}, nil
}

// sever is a crash, as the servers see it.
func (l *natsLink) sever() {
	l.severed.Store(true)
	_ = (*l.conn.Load()).Close()
}

type fusedNATSConn struct {
	net.Conn
	link *natsLink
}

func (c fusedNATSConn) Write(b []byte) (int, error) {
	if left := c.link.fuse.Load(); left > 0 && c.link.fuse.Add(-int64(len(b))) <= 0 {
		n, _ := c.Conn.Write(b[:left])
		return n, errors.Join(net.ErrClosed, c.Close())
	}
	return c.Conn.Write(b)
}

const natsAddress = "nats://127.0.0.1:4222" // never dialled

func (l *natsLink) open(tb testing.TB, opts jetstream.Options) *jetstream.Client {
	tb.Helper()
	opts.Servers = []string{natsAddress}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.ClientOptions = append(opts.ClientOptions, nats.SetCustomDialer(l), nats.ReconnectWait(20*time.Millisecond))
	client := must(jetstream.Open(opts))
	tb.Cleanup(func() {
		if err := client.Close(); err != nil {
			tb.Error(err)
		}
	})
	return client
}

func (n *natsServers) system(opts jetstream.Options) system {
	return system{
		connect: func(t *testing.T, _ int) trigger.Backend {
			t.Helper()
			return n.link().open(t, opts)
		},
		refuses: []string{"KeyShared", "NonDurable", "Schedule", "Rate", "KeyRate"},
	}
}

// bare returns NATS's own client.
func (n *natsServers) bare(tb testing.TB) js.JetStream {
	tb.Helper()
	conn := must(nats.Connect(natsAddress, nats.SetCustomDialer(n.link())))
	tb.Cleanup(conn.Close)
	return must(js.New(conn))
}

// streamOf returns the names of a topic's stream and subject.
func (w *world) streamOf(topic string) (stream, subject string) {
	return "public_" + w.namespace + "_" + topic, "brock.public." + w.namespace + "." + topic
}

// over returns the same world as another process sees it.
func (w *world) over(link *natsLink, opts jetstream.Options) *world {
	other := *w
	other.client = link.open(w.T, opts)
	return &other
}
