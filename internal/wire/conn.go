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
	"runtime"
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

	// heartbeatEvery is how often each end shows that it is alive.
	heartbeatEvery = 2 * time.Second
	// Silence is how long an end may send nothing before the other hangs up.
	Silence = 8 * time.Second
	// stall is how long an end may take to read one piece.
	stall = 30 * time.Second
	// pieceBytes is the most that is written at once, and the backlog at which AwaitRoom waits.
	pieceBytes = 256 << 10
	// sipBytes is the most that is read at once. A WebSocket's read waits until it has all, so with more a slow link would pass for a silent one.
	sipBytes = 16 << 10
	// lastWords is how long an end that hangs up waits for what it has sent to leave.
	lastWords = time.Second

	headerBytes = 5
	// readBytes is small, because every idle connection has a buffer of that size.
	readBytes = 4 << 10
)

// The causes of a connection's end, besides those of the network.
var (
	ErrSilent    = fmt.Errorf("the other end has sent nothing for %v, or read nothing for %v", Silence, stall)
	ErrMalformed = fault.New(fault.ErrInvalid, "the other end does not keep to brock's protocol")
)

// A Conn carries frames. One goroutine receives, and any may send. Frames that are sent close together
// leave in one write, by a goroutine that lasts only while there are some, so an idle connection costs little.
type Conn struct {
	stream net.Conn
	in     *bufio.Reader
	life   context.Context
	end    context.CancelCauseFunc
	ended  chan struct{} // the socket is closed

	heartbeat *time.Timer
	writeFuse *time.Timer

	mu      sync.Mutex
	queued  []byte
	spare   []byte        // the buffer of the last write
	unsent  int           // what is queued, and what is being written. There is a writer unless it is 0
	written chan struct{} // closed after the next write; nil unless someone waits for that
}

// NewConn takes over a socket. Call Close when done with it.
func NewConn(socket *websocket.Conn) *Conn {
	c := &Conn{ended: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.stream = websocket.NetConn(c.life, socket, websocket.MessageBinary)
	c.in = bufio.NewReaderSize(impatientReader{c.stream, c.newFuse()}, readBytes)
	c.writeFuse = c.newFuse()
	c.mu.Lock() // beat must not run before its timer has been stored
	c.heartbeat = time.AfterFunc(heartbeatEvery, c.beat)
	c.mu.Unlock()
	context.AfterFunc(c.life, func() {
		defer close(c.ended)
		c.heartbeat.Stop()
		_ = socket.CloseNow() // a closing handshake would wait for an end that may be gone
	})
	return c
}

func (c *Conn) beat() {
	c.mu.Lock()
	c.spare = nil // or an idle connection would keep the buffers of its last burst
	if len(c.queued) == 0 {
		c.queued = nil
	}
	if c.life.Err() == nil {
		c.heartbeat.Reset(heartbeatEvery)
	}
	c.mu.Unlock()
	c.Send(new(heartbeat))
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
	if c.unsent == 0 {
		go c.writeAll()
	}
	c.unsent += len(c.queued) - start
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

func (c *Conn) writeAll() {
	for isMore := true; isMore; {
		// Senders that one answer or one sync has woken together get to add their frames, which saves a system call for each.
		runtime.Gosched()
		c.mu.Lock()
		frames := c.queued
		c.queued, c.spare = c.spare[:0], nil
		c.mu.Unlock()
		if err := c.write(frames); err != nil {
			c.end(err)
			return
		}

		c.mu.Lock()
		c.spare = frames
		c.unsent -= len(frames)
		isMore = c.unsent > 0
		if c.written != nil {
			close(c.written)
			c.written = nil
		}
		c.mu.Unlock()
	}
}

func (c *Conn) write(frames []byte) error {
	defer c.writeFuse.Stop()
	for piece := range slices.Chunk(frames, pieceBytes) {
		c.writeFuse.Reset(stall)
		if _, err := c.stream.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// newFuse returns a timer that is not running, and that ends the connection when it fires.
func (c *Conn) newFuse() *time.Timer {
	fuse := time.AfterFunc(stall, func() { c.end(ErrSilent) })
	fuse.Stop()
	return fuse
}

// An impatientReader ends its connection if one read takes too long. Time between reads does not count, since that is its own end's doing.
type impatientReader struct {
	stream net.Conn
	fuse   *time.Timer
}

func (r impatientReader) Read(p []byte) (int, error) {
	r.fuse.Reset(Silence)
	defer r.fuse.Stop()
	return r.stream.Read(p[:min(len(p), sipBytes)])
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
