// Package server speaks Pulsar's binary protocol to the clients of one store.
//
// Each connection has a goroutine that reads and handles its requests in order, one that writes
// the replies as they become durable, and one for each consumer. Nothing here outlasts its connection.
package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

// acceptPause is the wait after Accept has failed, as it does while the process has no descriptors left.
const acceptPause = 100 * time.Millisecond

// Config is what a server is made from.
type Config struct {
	mapping.Door
	// MaxMessageBytes is the store's, which may be unlimited.
	MaxMessageBytes int
	Deduplicate     bool
}

type server struct {
	Config
	expander *protocol.Expander
}

// Serve closes every connection before it returns. It returns nil when ctx ends.
func Serve(ctx context.Context, listener net.Listener, cfg Config) error {
	if cfg.MaxMessageBytes <= 0 || cfg.MaxMessageBytes > limit.CommitBytes {
		cfg.MaxMessageBytes = limit.CommitBytes
	}
	expander, err := protocol.NewExpander(limit.CommitBytes)
	if err != nil {
		return err
	}
	defer expander.Close()
	s := &server{cfg, expander}

	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	running.Go(func() {
		select {
		case <-cfg.Gateway.Closing():
			stop(commit.ErrClosed)
		case <-serving.Done():
		}
		_ = listener.Close() // this is only to end Accept
	})
	err = s.accept(serving, listener, &running)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *server) accept(ctx context.Context, listener net.Listener, running *sync.WaitGroup) error {
	sockets := make(chan struct{}, limit.Sockets)
	for {
		socket, err := listener.Accept()
		if err == nil {
			s.start(ctx, socket, sockets, running)
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if passing, ok := errors.AsType[temporaryError](err); !ok || !passing.Temporary() {
			return err
		}
		_ = s.Gateway.Refuse(gateway.OverLimit, proxy.Peer{Protocol: "pulsar"}, err)
		time.Sleep(acceptPause)
	}
}

type temporaryError interface {
	error
	Temporary() bool
}

var errTooManySockets = errors.New("the server has too many sockets open")

func (s *server) start(ctx context.Context, socket net.Conn, sockets chan struct{}, running *sync.WaitGroup) {
	select {
	case sockets <- struct{}{}:
		running.Go(func() {
			serveConn(ctx, s, socket)
			<-sockets
		})
	default:
		_ = s.Gateway.Refuse(gateway.OverLimit, proxy.Peer{Protocol: "pulsar", Address: socket.RemoteAddr().String()}, errTooManySockets)
		_ = socket.Close() // nothing has been written
	}
}
