package testkit

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Network is a listener in memory, so it works inside a bubble. Each Cable is one machine's way to it.
type Network struct {
	arrivals chan net.Conn
	closed   chan struct{}
	close    func()
}

// NewNetwork returns one with no connections.
func NewNetwork() *Network {
	n := &Network{arrivals: make(chan net.Conn), closed: make(chan struct{})}
	n.close = sync.OnceFunc(func() { close(n.closed) })
	return n
}

// Accept waits for a Cable to dial.
func (n *Network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.arrivals:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

// Close leaves the connections open.
func (n *Network) Close() error {
	n.close()
	return nil
}

// Addr is on loopback.
func (n *Network) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8771} }

// A Cable carries one machine's connections, and can fail in the ways that a network does.
type Cable struct {
	Network *Network
	// From is the address that the server sees. The default is on loopback.
	From net.IP

	// Down refuses new connections.
	Down atomic.Bool
	// LosesRequests and LosesAnswers drop all that goes one way, with no sign of it.
	LosesRequests, LosesAnswers atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

// Dial is an http.Transport's DialContext.
func (c *Cable) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if c.Down.Load() {
		return nil, syscall.ECONNREFUSED
	}
	client, near := net.Pipe()
	far, server := net.Pipe()
	from := &net.TCPAddr{IP: c.From, Port: 50000}
	if c.From == nil {
		from.IP = net.IPv4(127, 0, 0, 1)
	}
	select {
	case c.Network.arrivals <- addressedConn{server, from}:
	case <-c.Network.closed:
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns = append(c.conns, near, far)
	go carry(near, far, &c.LosesRequests)
	go carry(far, near, &c.LosesAnswers)
	return client, nil
}

// Cut closes every connection at both ends, as the death of a process does.
func (c *Cable) Cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close() // a pipe's Close cannot fail
	}
	c.conns = nil
}

func carry(from, to net.Conn, loses *atomic.Bool) {
	buf := make([]byte, 4<<10)
	for {
		n, err := from.Read(buf)
		if err == nil && !loses.Load() {
			_, err = to.Write(buf[:n])
		}
		if err == nil {
			continue
		}
		if !loses.Load() { // otherwise the hang-up is lost too
			_ = to.Close()
		}
		return
	}
}

type addressedConn struct {
	net.Conn
	from net.Addr
}

func (c addressedConn) RemoteAddr() net.Addr { return c.from }
