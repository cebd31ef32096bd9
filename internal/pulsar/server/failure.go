package server

import (
	"context"
	"errors"

	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

// codes gives each kind of error that will not pass a code on which no client tries again.
// So a bad name is NotAllowed, as the C++ client repeats a request that has met InvalidTopicName.
var codes = []struct {
	kind error
	code protocol.Code
}{
	{fault.ErrUnauthorized, protocol.AuthenticationError},
	{fault.ErrForbidden, protocol.AuthorizationError},
	{fault.ErrNotFound, protocol.TopicNotFound},
	{fault.ErrSchema, protocol.IncompatibleSchema},
	{fault.ErrInvalid, protocol.NotAllowed},
	{fault.ErrTooLarge, protocol.NotAllowed},
	{fault.ErrReadOnly, protocol.NotAllowed},
	{mapping.ErrLeftOut, protocol.NotAllowed},
	{ingest.ErrSuperseded, protocol.ProducerFenced},
	{fanout.ErrRanges, protocol.ConsumerAssignError},
	// These two may pass, so clients try again.
	{fault.ErrClosed, protocol.ServiceNotReady},
	{fanout.ErrInDoubt, protocol.ServiceNotReady},
}

// failure returns an error as this client may see it, or nil for nil. It has the code given if it says that something is taken.
func (c *conn) failure(err error, ifBusy protocol.Code) *protocol.Failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, mapping.ErrLeftOut):
		return failureOf(c.caller.Refuse(gateway.Unsupported, err), ifBusy)
	case hasEnded(err):
		return &protocol.Failure{Code: protocol.ConsumerNotFound, Text: errNoConsumer.Error()}
	case errors.Is(err, context.Canceled):
		err = fault.New(fault.ErrClosed, "the connection is ending")
	}
	return failureOf(c.caller.Censor(err), ifBusy)
}

func failureOf(err error, ifBusy protocol.Code) *protocol.Failure {
	failure := &protocol.Failure{Code: protocol.PersistenceError, Text: err.Error()}
	if errors.Is(err, fault.ErrBusy) {
		failure.Code = ifBusy
	}
	for _, known := range codes {
		if errors.Is(err, known.kind) {
			failure.Code = known.code
			break
		}
	}
	return failure
}

var errNoConsumer = errors.New("the consumer is not attached on this connection")

// hasEnded reports whether an error comes from a consumer that is unknown, has left, or has been sent away.
func hasEnded(err error) bool {
	_, isEvicted := errors.AsType[*fanout.EvictedError](err)
	return isEvicted || fault.IsAny(err, fanout.ErrLeft, errNoConsumer)
}
