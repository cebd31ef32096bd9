package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

const (
	// greetingTime is how long a client has for its first command, which must fit the link's buffer.
	greetingTime = 10 * time.Second
	// frameSlack is what a frame may have beyond the largest message: its command, metadata, or a schema.
	frameSlack   = 2 << 20
	mostSearches = 8
)

// A conn is one client's connection. Its maps belong to the goroutine that reads.
type conn struct {
	server   *server
	link     *link
	replies  *replyQueue
	caller   *gateway.Caller
	software string

	end     context.CancelCauseFunc // closes the socket
	workers sync.WaitGroup
	probes  probes
	emptied chan struct{} // closed once it has ended, and its producers and consumers have gone

	producers        map[uint64]*producer
	refusedProducers map[uint64]bool // those of them that have had a send refused
	consumers        map[uint64]*consumer
	window           fanout.Window
	searches         chan struct{} // has a token for each request that is reading the store beside the connection
}

func serveConn(ctx context.Context, s *server, socket net.Conn) {
	ctx, end := context.WithCancelCause(ctx)
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_ = socket.Close() // the client finds out either way
		close(closed)
	})
	c := &conn{
		server: s, link: newLink(socket), replies: newReplyQueue(), end: end,
		producers: map[uint64]*producer{}, refusedProducers: map[uint64]bool{}, consumers: map[uint64]*consumer{},
		searches: make(chan struct{}, mostSearches), emptied: make(chan struct{}),
	}
	_, hasTLS := socket.(*tls.Conn)
	visitor := mapping.Visitor{Address: socket.RemoteAddr().String(), HasTLS: hasTLS}
	end(c.serve(ctx, &visitor))
	<-closed

	peer := visitor.Peer()
	if c.caller != nil && c.caller.Token() != nil {
		peer.Token = c.caller.Token().Name
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSilent):
		_ = s.Gateway.Refuse(gateway.Silent, peer, cause)
	case errors.Is(cause, protocol.ErrMalformed) || errors.As(cause, new(tls.RecordHeaderError)):
		_ = s.Gateway.Refuse(gateway.Malformed, peer, cause)
	}
}

// serve returns why the connection has ended, once all that it had open is closed.
func (c *conn) serve(ctx context.Context, visitor *mapping.Visitor) error {
	if err := c.greet(visitor); err != nil {
		return err
	}
	defer c.caller.Leave()
	defer context.AfterFunc(c.caller.Context(), func() { c.end(context.Cause(c.caller.Context())) })()
	c.workers.Go(func() { c.end(c.replies.writeTo(ctx, c.link)) })

	var err error
	for err == nil {
		err = c.serveNext(ctx)
	}
	c.end(err)
	for id := range c.producers {
		c.dropProducer(id, awayAtMost)
	}
	for id := range c.consumers {
		c.dropConsumer(id)
	}
	close(c.emptied)
	c.workers.Wait()
	return err
}

// isGoOrJava tells those clients from the ones that wrap the C++ one, whose older versions do not name themselves.
func (c *conn) isGoOrJava() bool {
	return strings.HasPrefix(c.software, "Pulsar-Go") || strings.HasPrefix(c.software, "Pulsar-Java")
}

// greet reads the client's first command, and admits it.
func (c *conn) greet(visitor *mapping.Visitor) error {
	// A handshake of TLS writes too.
	if err := c.link.socket.SetWriteDeadline(time.Now().Add(greetingTime)); err != nil {
		return err
	}
	size, err := c.link.readSize(bufferBytes, greetingTime)
	if err != nil {
		return err
	}
	request, err := c.readRequest(size)
	if err != nil {
		return err
	}
	connect, ok := request.(*protocol.Connect)
	if !ok {
		return fmt.Errorf("%w: the first command is not CONNECT", protocol.ErrMalformed)
	}
	c.software = connect.Software
	if connect.AuthMethod == "token" {
		visitor.Token = connect.AuthData
	}
	if c.caller, err = c.server.Admit(visitor); err != nil {
		return errors.Join(err, c.link.write(protocol.Done(protocol.NoRequest, failureOf(err, protocol.ServiceNotReady))))
	}
	c.replies.add(protocol.Connected("brock", connect.Version, c.server.MaxMessageBytes))
	return nil
}

func (c *conn) readRequest(size int) (protocol.Request, error) {
	frame, err := c.link.readFrame(size)
	if err != nil {
		return nil, err
	}
	return protocol.Decode(frame)
}

func (c *conn) serveNext(ctx context.Context) error {
	if err := c.replies.awaitRoom(ctx); err != nil {
		return err
	}
	most := c.server.MaxMessageBytes + frameSlack
	size, err := c.link.readSize(most, patience)
	if errors.Is(err, errSilent) {
		c.replies.add(protocol.AskForPong())
		size, err = c.link.readSize(most, patience)
	}
	if err != nil {
		return err
	}
	if size > bufferBytes {
		if err := c.caller.Reserve(size); err != nil {
			return err
		}
		defer c.caller.Release(size)
	}
	request, err := c.readRequest(size)
	if err != nil {
		return err
	}
	return c.handle(ctx, request)
}

// handle returns an error only if the connection cannot go on.
func (c *conn) handle(ctx context.Context, request protocol.Request) error {
	switch r := request.(type) {
	case *protocol.Send:
		return c.send(ctx, r)
	case *protocol.Ack:
		c.ack(ctx, r)
	case *protocol.Flow:
		c.flow(r)
	case *protocol.Redeliver:
		c.redeliver(r)
	case *protocol.Ping:
		c.replies.add(protocol.AnswerPing())
	case *protocol.Pong:
		c.probes.notePong()
	case *protocol.Lookup:
		// The answer is the same for any topic. The request that follows says what is wrong with this one, in words that clients show.
		c.replies.add(protocol.HereItIs(r.Request, c.link.socket.LocalAddr().String()))
	case *protocol.CountPartitions:
		c.countPartitions(ctx, r)
	case *protocol.ListTopics:
		c.listTopics(ctx, r)
	case *protocol.GetSchema:
		c.getSchema(ctx, r)
	case *protocol.AddSchema:
		c.addSchema(ctx, r)
	case *protocol.OpenProducer:
		c.openProducer(ctx, r)
	case *protocol.CloseProducer:
		c.closeProducer(r)
	case *protocol.Subscribe:
		c.subscribe(ctx, r)
	case *protocol.Seek:
		c.seek(ctx, r)
	case *protocol.GetLastID:
		c.getLastID(ctx, r)
	case *protocol.Unsubscribe:
		c.unsubscribe(ctx, r)
	case *protocol.CloseConsumer:
		c.closeConsumer(ctx, r)
	case *protocol.LeftOut:
		c.replies.add(r.Refuse(c.failure(mapping.LeftOut(r.Feature), protocol.NotAllowed)))
	default:
		return fmt.Errorf("%w: CONNECT has come twice", protocol.ErrMalformed)
	}
	return nil
}
