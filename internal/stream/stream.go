// Package stream is the server's end of package wire: the front through which package remote reaches a gateway.
package stream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/wire"
)

var (
	errStopping = fault.New(fault.ErrClosed, "the server is stopping")
	errBye      = errors.New("the client has left")
)

// A stream is one connection.
type stream struct {
	conn   *wire.Conn
	caller *gateway.Caller
	stop   context.Context // the server's

	helpers  sync.WaitGroup // goroutines that end with the connection
	refused  atomic.Bool    // the server has ended it, so the client is not to blame
	reserved int            // for the last frame
	schemas  int            // how many versions the client has been sent
}

// Serve turns a request into a stream, and returns when that has ended. Once stop has ended, it ends within a few seconds.
func Serve(stop context.Context, w http.ResponseWriter, r *http.Request, caller *gateway.Caller) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{wire.Subprotocol}})
	if err != nil {
		return // Accept has answered
	}
	s := &stream{conn: wire.NewConn(socket), caller: caller, stop: stop}
	defer s.release()
	defer s.helpers.Wait()
	defer context.AfterFunc(caller.Context(), func() { s.refuse(context.Cause(caller.Context())) })()

	if socket.Subprotocol() != wire.Subprotocol {
		s.refuse(fault.New(fault.ErrInvalid, "the server speaks %s, and the client does not", wire.Subprotocol))
		return
	}
	switch err := s.serve(); {
	case errors.Is(err, errBye):
		s.conn.Close(err)
	case errors.Is(err, wire.ErrSilent):
		s.conn.Close(caller.Refuse(gateway.Silent, err))
	case errors.Is(err, wire.ErrMalformed):
		s.refuse(caller.Refuse(gateway.Malformed, err))
	default:
		s.refuse(err)
	}
}

// serve returns why the stream has ended.
func (s *stream) serve() error {
	ignoreStop := context.AfterFunc(s.stop, func() { s.refuse(errStopping) })
	defer ignoreStop()
	hello, err := s.awaitHello()
	if err != nil {
		return err
	}
	switch hello.Purpose {
	case wire.Consuming:
		ignoreStop() // it drains first
		return s.consume(hello)
	case wire.Calling:
		return s.answerCalls()
	case wire.Following:
		return s.follow(hello)
	}
	return wire.ErrMalformed
}

func (s *stream) awaitHello() (*wire.Hello, error) {
	// Heartbeats alone must not keep a connection.
	defer time.AfterFunc(wire.Silence, func() { s.conn.Close(wire.ErrSilent) }).Stop()
	frame, err := s.receive()
	if err != nil {
		return nil, err
	}
	hello, ok := frame.(*wire.Hello)
	if !ok {
		return nil, wire.ErrMalformed
	}
	return hello, s.caller.Introduce(hello.Tenant, hello.Process)
}

// receive returns the next frame, which counts against the caller's memory until the next call. A Bye is errBye.
func (s *stream) receive() (wire.Frame, error) {
	s.release()
	frame, err := s.conn.Receive(func(bytes int) error {
		err := s.caller.Reserve(bytes)
		if err == nil {
			s.reserved = bytes
		}
		return err
	})
	if errors.Is(err, fault.ErrTooLarge) {
		return nil, s.caller.Refuse(gateway.OverLimit, err)
	}
	if _, isBye := frame.(*wire.Bye); isBye {
		return nil, errBye
	}
	// A token that has been revoked must not be served while its stream is being ended.
	return frame, cmp.Or(err, context.Cause(s.caller.Context()))
}

func (s *stream) release() {
	s.caller.Release(s.reserved)
	s.reserved = 0
}

// refuse tells the client why, and hangs up. Any goroutine may call it.
func (s *stream) refuse(err error) {
	if s.conn.Context().Err() == nil {
		s.refused.Store(true)
	}
	s.conn.CloseAfter(&wire.Refusal{Reason: *fault.Coded(s.caller.Censor(err))}, err)
}

// sendSchemas comes after messages have been read, and before they are sent. It is for one goroutine.
func (s *stream) sendSchemas(t *state.Topic) error {
	for _, text := range t.Schemas()[s.schemas:] {
		s.conn.Send(&wire.Schema{Text: text})
		s.schemas++
		if err := s.conn.AwaitRoom(context.Background()); err != nil {
			return err
		}
	}
	return nil
}
