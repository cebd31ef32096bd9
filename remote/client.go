package remote

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/wire"
)

// Match these with [errors.Is], as the sentinels of package brock.
var (
	// ErrUnauthorized means that the token is unknown, revoked or expired, or was sent without TLS where the server wants it.
	ErrUnauthorized = fault.ErrUnauthorized
	// ErrForbidden means that the token does not allow the call, or that the server is read-only.
	ErrForbidden = fault.ErrForbidden
)

var errClosed = fault.New(fault.ErrClosed, "the remote client has been closed")

// Client reaches one server. It is safe for concurrent use.
//
// It has one connection for all that it publishes, and one for each subscriber and each follower.
type Client struct {
	dialer *dialer
	calls  *callQueue
	// open ends when Close has drained the subscribers.
	open       context.Context
	shut       context.CancelFunc
	close      func() error
	goroutines sync.WaitGroup

	mu          sync.Mutex
	closing     bool
	kept        []string // namespaces, as they were given; it is replaced and never changed
	subscribers map[*subscriber]bool
}

// Open checks the options. It does not connect, so it succeeds while the server is down.
func Open(opts Options) (*Client, error) {
	given := opts.URL
	opts, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	c := &Client{dialer: &dialer{opts: opts, server: given, process: rand.Text()}, subscribers: map[*subscriber]bool{}}
	c.open, c.shut = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.drainAndClose)
	c.calls = newCallQueue(c)
	return c, nil
}

// Close drains every Run, still publishing meanwhile, and then stops every follower and closes the
// connections. It returns an error if handlers outlast their drain. It may be called again.
// Publishes that are still waiting, and later calls, get [brock.ErrClosed].
func (c *Client) Close() error { return c.close() }

func (c *Client) drainAndClose() error {
	c.mu.Lock()
	c.closing = true
	var consumers []*broker.Consumer
	for s := range c.subscribers {
		consumers = append(consumers, s.consumer)
	}
	c.mu.Unlock()
	err := broker.CloseAll(consumers)

	c.calls.leave()
	c.mu.Lock()
	c.shut()
	c.mu.Unlock()
	c.goroutines.Wait()
	return err
}

// start runs f in a goroutine that Close waits for, unless the client has been closed.
func (c *Client) start(f func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return errClosed
	}
	c.goroutines.Go(f)
	return nil
}

// begin refuses a call that is over before it starts.
func (c *Client) begin(ctx context.Context) error {
	switch {
	case ctx == nil:
		return fault.New(fault.ErrInvalid, "the context is nil")
	case c.open.Err() != nil:
		return errClosed
	}
	return ctx.Err()
}

// connect opens the first connection of a subscriber or a follower. It waits for the server until ctx ends or the client is closed.
func (c *Client) connect(ctx context.Context, hello *wire.Hello) (*link, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.open, func() { cancel(errClosed) })()
	return c.dialer.insist(ctx, hello, nil)
}

// KeepNamespace makes the topics that this client creates in a namespace from now on keep every message for ever,
// as [Client.Follow] needs. The name is "namespace" or "tenant/namespace". It asks the server nothing, and changes no
// topic that exists. A namespace that the server compacts keeps the latest message of each key anyway, and is left as it is.
func (c *Client) KeepNamespace(namespace string) error {
	if _, err := name.Namespace(namespace, name.DefaultTenant); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case slices.Contains(c.kept, namespace):
	case len(c.kept) == wire.KeptNamespaces:
		return fault.New(fault.ErrTooLarge, "a client may keep %d namespaces", wire.KeptNamespaces)
	default:
		c.kept = append(slices.Clip(c.kept), namespace)
	}
	return nil
}

func (c *Client) keptNamespaces() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept
}

// DeleteSubscription deletes a cursor. Its dead letters stay. It returns [brock.ErrBusy] while a consumer is attached.
// If the connection is lost under it, it is not sent again, and the error says that it may have been carried out.
func (c *Client) DeleteSubscription(ctx context.Context, topic, subscription string) error {
	_, err := c.calls.do(ctx, &wire.Call{Operation: wire.DeleteSubscription, Topic: topic, Subscription: subscription})
	return err
}
