package reader

import (
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Record is a decoded message that shares no memory with the engine.
type Record struct {
	record.Message
	Schema      string
	Topic       string
	ID          record.ID
	PublishTime time.Time
}

// Decode decodes a message of the partition l.
func Decode(l *state.Ledger, stored record.Record) (r Record, err error) {
	if err := r.Fill(l, &stored, new(record.Blocks)); err != nil {
		return Record{}, err
	}
	return r, nil
}

// Fill is Decode into a zero Record, which saves a copy, and with memory from blocks.
func (r *Record) Fill(l *state.Ledger, stored *record.Record, blocks *record.Blocks) error {
	if err := record.Decode(stored.Body, &r.Message, blocks); err != nil {
		return Corrupt(l, stored.Seq, err)
	}
	schemas := l.Topic.Schemas()
	if r.SchemaVersion > len(schemas) {
		return Corrupt(l, stored.Seq, codec.ErrMalformed)
	}
	if r.SchemaVersion > 0 {
		r.Schema = schemas[r.SchemaVersion-1]
	}
	r.Topic = l.Topic.Name
	r.ID = record.ID{Partition: l.Lane, Seq: stored.Seq}
	r.PublishTime = stored.PublishTime()
	return nil
}

// Corrupt returns the error for a message that cannot be read.
func Corrupt(l *state.Ledger, seq uint64, cause error) error {
	return fault.New(diagnose.Blame(cause), "%s, message %d: %w", l, seq, cause)
}
