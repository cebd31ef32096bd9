package mapping

// An Avro schema is one of the topic's own, and is checked as any other. A schema of another type is only kept and given back.

import (
	"cmp"
	"context"
	"path"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/state"
)

// FindSchema returns a version, from 1, of a topic's schema, or for 0 the latest.
func FindSchema(ctx context.Context, caller *gateway.Caller, topic string, version int) (_ protocol.Schema, found int, _ error) {
	all, err := caller.Schemas(ctx, topic)
	if err != nil {
		return protocol.Schema{}, 0, err
	}
	count := cmp.Or(len(all.Avro), len(all.Foreign))
	version = cmp.Or(version, count)
	if version < 1 || version > count {
		return protocol.Schema{}, 0, fault.New(fault.ErrNotFound, "topic %s has no such version of a schema", topic)
	}
	if len(all.Avro) > 0 {
		return protocol.Schema{Name: path.Base(topic), Type: protocol.SchemaAvro, Data: all.Avro[version-1]}, version, nil
	}
	s, err := protocol.DecodeSchema(all.Foreign[version-1])
	return s, version, err
}

// RegisterSchema returns the version of a producer's schema, and adds it if it is new. Plain bytes have version 0.
func RegisterSchema(ctx context.Context, caller *gateway.Caller, t *state.Topic, s *protocol.Schema) (int, error) {
	if err := checkType(ctx, caller, t, s); err != nil || s.IsBytes() {
		return 0, err
	}
	if s.Type == protocol.SchemaAvro {
		return caller.RegisterSchema(ctx, t, s.Data)
	}
	// Clients name the same schema differently, which must not make a version of each.
	named := *s
	named.Name = path.Base(t.Name)
	return caller.RegisterForeignSchema(ctx, t, named.Encode())
}

// CheckConsumerSchema says why a consumer with that schema could not read a topic, if so. It adds no version.
func CheckConsumerSchema(ctx context.Context, caller *gateway.Caller, t *state.Topic, s *protocol.Schema) error {
	if err := checkType(ctx, caller, t, s); err != nil || s.Type != protocol.SchemaAvro {
		return err
	}
	return caller.CheckReader(t, s.Data)
}

func checkType(ctx context.Context, caller *gateway.Caller, t *state.Topic, s *protocol.Schema) error {
	if s.IsBytes() {
		return nil
	}
	switch latest, _, err := FindSchema(ctx, caller, t.Name, 0); {
	case fault.IsAny(err, fault.ErrNotFound):
		return nil
	case err != nil:
		return err
	case latest.Type != s.Type:
		return fault.New(fault.ErrSchema, "topic %s has a schema of type %s, and the client's is of type %s", t.Name, latest.Type, s.Type)
	}
	return nil
}
