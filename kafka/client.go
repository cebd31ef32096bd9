package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
)

// Client is a connection to a cluster. It is safe for concurrent use.
type Client struct {
	opts Options
	// shared makes the admin requests, and produces to most topics.
	shared *kgo.Client
	admin  *kadm.Client
	// open ends when Close has drained the subscribers.
	open  context.Context
	shut  context.CancelFunc
	close func() error

	warner  *warner
	kept    broker.Kept
	idle    broker.IdleWorkers
	readers sync.WaitGroup // their goroutines, which are started under mu while the client is open

	mu          sync.Mutex
	closing     bool
	topics      map[string]*topic // by Kafka's name
	subscribers map[*subscriber]bool
}

// Open checks the options. It does not connect, so it succeeds while the cluster is down.
func Open(opts Options) (*Client, error) {
	opts, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	c := &Client{opts: opts, warner: newWarner(opts.Logger), topics: map[string]*topic{}, subscribers: map[*subscriber]bool{}}
	c.open, c.shut = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.drainAndClose)
	if c.shared, err = c.newProducer(c.batchLimit); err != nil {
		c.shut()
		return nil, err
	}
	if err := checkOptions(c.shared); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.admin = kadm.NewClient(c.shared)
	return c, nil
}

func newKgo(opts []kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, fault.New(fault.ErrInvalid, "Brokers or ClientOptions: %w", err)
	}
	return client, nil
}

// Close drains every Run, still publishing meanwhile, and then stops every follower and closes the
// connections. It returns an error if handlers outlast their drain, or a consumer could not leave its group.
// It may be called again. Publishes that are still waiting, and later calls, get [brock.ErrClosed].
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

	c.shut()
	c.mu.Lock()
	topics := slices.Collect(maps.Values(c.topics))
	c.mu.Unlock()
	for _, t := range topics {
		c.retire(t)
	}
	c.shared.Close()
	c.readers.Wait()
	return err
}

var errClosed = fault.New(fault.ErrClosed, "the Kafka client has been closed")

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

// failed says what was being done. It gives a sentinel only for a closed client, as an outage must match none.
func (c *Client) failed(ctx context.Context, err error, doing string, subject string) error {
	switch over := c.begin(ctx); {
	case over != nil && kerr.IsRetriable(err):
		err = fmt.Errorf("%w, after %w", over, err)
	case over != nil:
		err = over
	}
	return fmt.Errorf("kafka: %s %s: %w", doing, subject, err)
}

func isUnknownTopic(err error) bool {
	return fault.IsAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
}
