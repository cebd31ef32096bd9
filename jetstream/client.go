package jetstream

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

const maxReplicas = 5

// Options configures a [Client].
type Options struct {
	// Servers are addresses such as "nats://host:4222". At least one is required.
	Servers []string
	// Tenant completes the names that have none. The default is "public".
	Tenant string

	// Replicas is how many servers hold each stream that the client creates, up to 5.
	// The default is 3 on a cluster, and 1 on a single server.
	Replicas int
	// MaxAge is how long the topics that the client creates keep a message, whether or
	// not it has been acked. The default is for ever, so that only a full disk stops them.
	// A topic that a subscription creates for its dead letters keeps them for ever, and so does one
	// that is created for ReadCompacted, for [Client.Follow], or under [Client.KeepNamespace].
	// What a subscription loses is logged, and counted in [Stats].
	// The config of a stream that exists is never changed.
	MaxAge time.Duration
	// MaxBytes is the size of the topics that the client creates, other than a subscription's for its
	// dead letters. A full one refuses publishes with [brock.ErrBacklogFull], and acks make no room in it.
	// The default is no limit. Where the account requires one, a stream that has none from here
	// gets a sixteenth of the account's storage, at most 1 GiB, and a warning gives the figure.
	MaxBytes int64
	// NoAutoCreate makes an unknown topic [brock.ErrNotFound]. Subscriptions still
	// create their dead-letter topics, and the streams for attempts and marks.
	NoAutoCreate bool

	// ClientOptions give TLS, credentials and the like. Whatever they say, the client
	// connects to Servers, reconnects without limit, and buffers nothing meanwhile.
	ClientOptions []nats.Option
	// Logger gets warnings. The default is [slog.Default].
	Logger *slog.Logger
}

// Client is one connection to JetStream. It may be used concurrently.
//
// Its calls wait out an election or a short outage. After 30 seconds without progress
// they return an error that names the cause, and is none of brock's sentinels.
type Client struct {
	opts       Options
	settings   nats.Options
	connection atomic.Pointer[connection]
	// open ends when the connection has closed for good, after its other callbacks.
	open  context.Context
	end   context.CancelCauseFunc
	close func() error
	kept  broker.Kept
	idle  broker.IdleWorkers
	gap   atomic.Int64
	// warned holds the warnings about the server's limits that have been logged.
	warned sync.Map
	// followers has their goroutines, which are started under mu until disconnecting is set.
	followers sync.WaitGroup

	mu            sync.Mutex
	subscribers   map[*subscriber]bool
	closing       bool
	disconnecting bool  // Close has finished draining
	complaint     error // the server's last, or why it cannot be reached
}

// Stats describes what a [Client] has seen since it was opened.
type Stats struct {
	// Gap counts the messages that its subscriptions lost, because the topic dropped them before they were
	// acked. Where several consumers share a subscription, each counts the losses that it can see.
	Gap int64
}

// Stats returns the client's counts.
func (c *Client) Stats() Stats { return Stats{Gap: c.gap.Load()} }

// Open tries each server once, and if none answers, goes on trying in the background.
// It fails only with [brock.ErrInvalid], for options that make no sense.
func Open(opts Options) (*Client, error) {
	opts.Tenant = cmp.Or(opts.Tenant, name.DefaultTenant)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if err := opts.check(); err != nil {
		return nil, err
	}
	c := &Client{opts: opts, subscribers: map[*subscriber]bool{}}
	c.close = sync.OnceValue(c.drain)
	var err error
	if c.settings, err = c.connectionSettings(); err != nil {
		return nil, err
	}
	c.open, c.end = context.WithCancelCause(context.Background())
	first, err := c.connect()
	if err != nil {
		return nil, err
	}
	c.connection.Store(first)
	return c, nil
}

func (o *Options) check() error {
	switch {
	case len(o.Servers) == 0:
		return fault.New(fault.ErrInvalid, "Servers is empty")
	case slices.ContainsFunc(o.Servers, func(s string) bool { return s == "" || strings.ContainsAny(s, " \t\r\n") }):
		return fault.New(fault.ErrInvalid, "Servers has an address that is empty or holds a space")
	case o.Replicas < 0 || o.Replicas > maxReplicas:
		return fault.New(fault.ErrInvalid, "Replicas is %d; use 1 to %d, or 0 for the default", o.Replicas, maxReplicas)
	case o.MaxAge > 0 && o.MaxAge < time.Second:
		return fault.New(fault.ErrInvalid, "MaxAge is %v; the least is a second", o.MaxAge)
	}
	return cmp.Or(name.Check("Tenant", o.Tenant), fault.CheckLimit("MaxAge", o.MaxAge), fault.CheckLimit("MaxBytes", o.MaxBytes))
}

// KeepNamespace makes the topics that the client creates in a namespace from now on keep every
// message for ever, whatever [Options.MaxAge] says. ReadCompacted and [Client.Follow] need such topics.
// It asks the server nothing.
func (c *Client) KeepNamespace(namespace string) error { return c.kept.Add(namespace, c.opts.Tenant) }

// Close drains every Run, still publishing meanwhile, and then disconnects and stops every follower.
// It returns an error if it abandons handlers that ignore the end of their drain. It may be called again;
// other calls then return [brock.ErrClosed].
func (c *Client) Close() error { return c.close() }

func (c *Client) drain() error {
	c.mu.Lock()
	c.closing = true
	var consumers []*broker.Consumer
	for s := range c.subscribers {
		consumers = append(consumers, &s.life)
	}
	c.mu.Unlock()

	err := broker.CloseAll(consumers)
	c.mu.Lock()
	c.disconnecting = true
	c.mu.Unlock()
	c.conn().Close()
	select {
	case <-c.open.Done():
	case <-time.After(askTimeout): // one of the user's callbacks is in the way, and may be the caller
		c.end(c.closed(c.conn()))
	}
	c.followers.Wait()
	return err
}
