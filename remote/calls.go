package remote

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/wire"
)

const (
	// leastWeight is what a small call counts as, so that one limit bounds both the calls that are unanswered and their bytes.
	leastWeight = limit.RequestBytes / limit.UnconfirmedCalls
	// resendFor is how long after it was first sent a call may be sent again. The server remembers it for longer.
	resendFor = limit.SenderLife / 2
)

var errForgotten = fmt.Errorf("brock: the server has been out of reach for %v since a call was sent, so it is not known whether that was stored", resendFor)

// A callQueue numbers a client's calls, and sends each on every new connection until it has been answered.
type callQueue struct {
	client *Client
	window *semaphore.Weighted

	mu sync.Mutex
	// open has the calls from the first that is not over, with no gap in their numbers.
	open      []*call
	confirmed uint64 // the number of the call before those
	link      *link  // nil while there is none
	isServed  bool   // a goroutine has the link, or is getting one
}

// A call is one request. The queue's lock guards all but done.
type call struct {
	request   wire.Request
	firstSent time.Time
	onlyOnce  bool // the server would not know it for a repeat
	abandoned bool // nobody waits for it any more
	over      bool

	done  chan struct{}
	reply *wire.Reply
	err   error
}

func (c *call) weight() int64 { return int64(max(len(c.request.Call), leastWeight)) }

func newCallQueue(c *Client) *callQueue {
	return &callQueue{client: c, window: semaphore.NewWeighted(limit.RequestBytes)}
}

// do returns the reply to a call that has succeeded.
func (q *callQueue) do(ctx context.Context, what *wire.Call) (*wire.Reply, error) {
	if err := q.client.begin(ctx); err != nil {
		return nil, err
	}
	encoded, err := what.Encode()
	if err != nil {
		return nil, err
	}
	c := &call{request: wire.Request{Call: encoded}, onlyOnce: what.Operation == wire.DeleteSubscription, done: make(chan struct{})}
	if err := q.window.Acquire(ctx, c.weight()); err != nil {
		return nil, q.client.dialer.explain(err)
	}
	q.add(c)
	select {
	case <-c.done:
		return c.reply, c.err
	case <-ctx.Done():
		q.abandon(c)
		return nil, q.client.dialer.explain(ctx.Err())
	}
}

func (q *callQueue) add(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = append(q.open, c)
	c.request.Number, c.request.Confirmed = q.confirmed+uint64(len(q.open)), q.confirmed
	if q.link != nil {
		q.send(c)
	}
	if q.isServed {
		return
	}
	if err := q.client.start(q.serve); err != nil {
		q.failAll(err)
		return
	}
	q.isServed = true
}

// abandon keeps a call from being sent again. One that the link has been given stays open, since it still takes memory there.
func (q *callQueue) abandon(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.abandoned = true
	if q.link == nil {
		q.finish(c, nil, context.Canceled)
	}
}

// The methods from here to serve need the lock.

func (q *callQueue) send(c *call) {
	if c.firstSent.IsZero() {
		c.firstSent = time.Now().Round(0) // the server forgets by the wall clock, which also runs while this machine sleeps
	}
	q.link.Send(&c.request)
}

func (q *callQueue) finish(c *call, reply *wire.Reply, err error) {
	if c.over {
		return
	}
	c.over, c.reply, c.err = true, reply, err
	close(c.done)
	for len(q.open) > 0 && q.open[0].over {
		q.window.Release(q.open[0].weight())
		q.open[0] = nil
		q.open = q.open[1:]
		q.confirmed++
	}
}

func (q *callQueue) failAll(err error) {
	for len(q.open) > 0 {
		q.finish(q.open[0], nil, err)
	}
}

// serve keeps a link until that is lost with no call open, or the server refuses the client.
func (q *callQueue) serve() {
	dialer, open := q.client.dialer, q.client.open
	var l *link
	for {
		var err error
		l, err = dialer.insist(open, &wire.Hello{Purpose: wire.Calling}, l)
		isRefused := err != nil
		if err == nil {
			q.resend(l)
			err = l.receiveAll(open, q.answer)
			isRefused = isFinal(err)
		}
		if open.Err() != nil {
			err, isRefused = errClosed, true
		}
		if !q.lose(err, isRefused) {
			return
		}
		dialer.noteOutage(err)
	}
}

// resend gives a new link all the calls that someone waits for, in order.
func (q *callQueue) resend(l *link) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.link = l
	for _, c := range slices.Clone(q.open) {
		switch {
		case c.over:
		case !c.firstSent.IsZero() && time.Since(c.firstSent) > resendFor:
			q.finish(c, nil, errForgotten)
		default:
			q.send(c)
		}
	}
}

func (q *callQueue) answer(frame wire.Frame) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	reply, ok := frame.(*wire.Reply)
	if !ok || reply.Number <= q.confirmed || reply.Number-q.confirmed > uint64(len(q.open)) {
		return wire.ErrMalformed
	}
	c := q.open[reply.Number-q.confirmed-1]
	if reply.Refusal.Code != "" {
		q.finish(c, nil, &reply.Refusal)
	} else {
		q.finish(c, reply, nil)
	}
	return nil
}

// lose follows the end of a link, or the failure to get one. It reports whether another is needed.
func (q *callQueue) lose(cause error, isRefused bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.link = nil
	for _, c := range slices.Clone(q.open) {
		switch {
		case (isRefused || c.onlyOnce) && !c.firstSent.IsZero():
			q.finish(c, nil, fmt.Errorf("%w; a call was under way, and may have been carried out", cause))
		case isRefused || c.abandoned:
			q.finish(c, nil, cause)
		}
	}
	q.isServed = len(q.open) > 0
	return q.isServed
}

// leave tells the server that it need remember none of the client's calls, unless one is still open.
func (q *callQueue) leave() {
	q.mu.Lock()
	l := q.link
	isIdle := len(q.open) == 0
	if isIdle {
		q.link = nil // a call that comes now must not follow the Bye
	}
	q.mu.Unlock()
	if l != nil && isIdle {
		l.leave()
	}
}
