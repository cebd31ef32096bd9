// Package wire is the protocol between package remote and a server. docs/remote.md describes it.
//
// It is a stream of frames inside a WebSocket, since that passes through proxies in both directions at once.
// A frame is a kind byte, a little-endian 32-bit length, and tagged fields, so a later version can add to it.
package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

const (
	// Subprotocol names this version of the protocol in the WebSocket's handshake.
	Subprotocol = "brock.v1"

	// heartbeatEvery is how often an end that has nothing to say shows that it is alive.
	heartbeatEvery = 2 * time.Second
	// Silence is how long an end may send nothing before the other hangs up.
	Silence = 8 * time.Second
	// stall is how long an end may take to read one piece.
	stall = 30 * time.Second
	// pieceBytes is the most that is written at once, and the backlog at which AwaitRoom waits.
	pieceBytes = 256 << 10
	// lastWords is how long an end that hangs up waits for what it has sent to leave.
	lastWords = time.Second

	headerBytes = 5
	// readBytes is small, because every idle connection has a buffer of that size.
	readBytes = 8 << 10
)

// The causes of a connection's end, besides those of the network.
var (
	ErrSilent    = fmt.Errorf("the other end has sent nothing for %v, or read nothing for %v", Silence, stall)
	ErrMalformed = fault.New(fault.ErrInvalid, "the other end does not keep to brock's protocol")
)

// A Conn carries frames. One goroutine receives, and any may send. Frames that are sent close together leave in one write.
type Conn struct {
	socket *websocket.Conn
	stream net.Conn
	in     *bufio.Reader
	life   context.Context
	end    context.CancelCauseFunc
	wakeup chan struct{}
	ended  chan struct{} // the writer has returned, and the socket is closed

	mu      sync.Mutex
	queued  []byte
	unsent  int           // what is queued, and what is being written
	written chan struct{} // closed after the next write; nil unless someone waits for that
}

// NewConn takes over a socket. Call Close when done with it.
func NewConn(socket *websocket.Conn) *Conn {
	c := &Conn{socket: socket, wakeup: make(chan struct{}, 1), ended: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.stream = websocket.NetConn(c.life, socket, websocket.MessageBinary)
	c.in = bufio.NewReaderSize(impatientReader{c.stream}, readBytes)
	go c.keepWriting()
	return c
}

// Context ends with the connection. Its cause says why.
func (c *Conn) Context() context.Context { return c.life }

// Close hangs up at once. Only the first cause counts.
func (c *Conn) Close(cause error) {
	c.end(cause)
	<-c.ended
}

// CloseAfter is Close with a last frame.
func (c *Conn) CloseAfter(last Frame, cause error) {
	c.Send(last)
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	_ = c.awaitBacklog(ctx, 0) // the other end learns of a hang-up with or without the reason
	c.Close(cause)
}

// Send queues a frame, and never waits. After the connection's end it does nothing.
func (c *Conn) Send(f Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return
	}
	start := len(c.queued)
	c.queued = append(c.queued, byte(f.kind()), 0, 0, 0, 0)
	c.queued = codec.Append(c.queued, f.fields)
	binary.LittleEndian.PutUint32(c.queued[start+1:], uint32(len(c.queued)-start-headerBytes))
	c.unsent += len(c.queued) - start
	select {
	case c.wakeup <- struct{}{}:
	default:
	}
}

// AwaitRoom waits until little is left to write. A sender that calls it between frames holds little for an end that reads slowly.
func (c *Conn) AwaitRoom(ctx context.Context) error { return c.awaitBacklog(ctx, pieceBytes) }

func (c *Conn) awaitBacklog(ctx context.Context, atMost int) error {
	for {
		c.mu.Lock()
		if c.unsent <= atMost {
			c.mu.Unlock()
			return context.Cause(c.life)
		}
		if c.written == nil {
			c.written = make(chan struct{})
		}
		written := c.written
		c.mu.Unlock()
		select {
		case <-written:
		case <-c.life.Done():
			return context.Cause(c.life)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Conn) keepWriting() {
	defer close(c.ended)
	defer func() { _ = c.socket.CloseNow() }() // a closing handshake would wait for an end that may be gone
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	var spare []byte
	for {
		select {
		case <-c.life.Done():
			return
		case <-ticker.C:
			spare = nil // or an idle connection would keep the buffer of its last burst
			c.Send(new(heartbeat))
			continue
		case <-c.wakeup:
		}
		c.mu.Lock()
		frames := c.queued
		c.queued = spare[:0]
		c.mu.Unlock()
		if err := c.write(frames); err != nil {
			c.end(err)
			return
		}
		spare = frames
	}
}

func (c *Conn) write(frames []byte) error {
	for piece := range slices.Chunk(frames, pieceBytes) {
		deadline := time.Now().Add(stall)
		_ = c.stream.SetWriteDeadline(deadline) // it only sets a timer
		if _, err := c.stream.Write(piece); err != nil {
			return silentIfPast(deadline, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsent -= len(frames)
	if c.written != nil {
		close(c.written)
		c.written = nil
	}
	return nil
}

// An impatientReader fails if one read takes too long. Time between reads does not count, since that is its own end's doing.
type impatientReader struct{ stream net.Conn }

func (r impatientReader) Read(p []byte) (int, error) {
	deadline := time.Now().Add(Silence)
	_ = r.stream.SetReadDeadline(deadline) // it only sets a timer
	n, err := r.stream.Read(p)
	return n, silentIfPast(deadline, err)
}

func silentIfPast(deadline time.Time, err error) error {
	if err != nil && !time.Now().Before(deadline) {
		return ErrSilent
	}
	return err
}

// Receive returns the next frame, and the cause of the connection's end once there is none.
// Before it reads a frame it calls reserve, which may be nil, with the size. An error from that is returned as it is.
func (c *Conn) Receive(reserve func(bytes int) error) (Frame, error) {
	for {
		var header [headerBytes]byte
		if _, err := io.ReadFull(c.in, header[:]); err != nil {
			return nil, c.broken(err)
		}
		f, size := blankFrame(kind(header[0])), binary.LittleEndian.Uint32(header[1:])
		_, isHeartbeat := f.(*heartbeat)
		switch {
		case isHeartbeat && size == 0:
			continue
		case f == nil || isHeartbeat:
			return nil, ErrMalformed
		case size > limit.RequestBytes:
			return nil, fault.New(fault.ErrTooLarge, "a frame has %d bytes; the limit is %d MiB", size, limit.RequestBytes>>20)
		case reserve != nil:
			if err := reserve(int(size)); err != nil {
				return nil, err
			}
		}
		body := make([]byte, size)
		if _, err := io.ReadFull(c.in, body); err != nil {
			return nil, c.broken(err)
		}
		return f, decode(body, f.fields)
	}
}

func (c *Conn) broken(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errHungUp
	}
	c.end(err)
	return context.Cause(c.life)
}

var errHungUp = errors.New("the other end has hung up")

func decode(body []byte, fields func(*codec.Codec)) error {
	if err := codec.Decode(body, fields); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}
