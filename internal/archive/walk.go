// Package archive copies whole stores: it writes and restores backups, and salvages damaged stores.
package archive

import (
	"cmp"
	"context"
	"fmt"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Source returns the chunk of a stream that covers seq. An error completes the sentence
// "the chunk ...", and comes with a chunk whose Last says how far the stream cannot be read.
type Source func(stream, seq uint64) (record.Chunk, error)

// A Stretch is the next part of a stream, From to To. It is either in Chunk, or Lost.
type Stretch struct {
	state.Stream
	Chunk record.Chunk
	Lost  error // names the messages
}

// Walk visits all that the state refers to, checking every message on the way.
func Walk(ctx context.Context, s *state.State, source Source, meter *progress.Meter, visit func(Stretch) error) error {
	for _, stream := range s.Streams() {
		for seq := stream.From; seq <= stream.To; {
			if err := ctx.Err(); err != nil {
				return err
			}
			stretch := readStretch(s, stream, seq, source)
			if err := visit(stretch); err != nil {
				return err
			}
			meter.Add(int64(stretch.Chunk.Size()))
			seq = stretch.To + 1
		}
	}
	return ctx.Err()
}

// readStretch returns the stretch that starts at seq. It covers at least that one, so that a walk always moves on.
func readStretch(s *state.State, stream state.Stream, seq uint64, source Source) Stretch {
	chunk, err := source(stream.ID, seq)
	if err == nil {
		err = checkChunk(stream, &chunk)
	}
	stretch := Stretch{Stream: stream, Chunk: chunk}
	stretch.From = seq
	stretch.To = min(max(chunk.Last, seq), stream.To)
	switch {
	case err == nil:
	case stream.Ledger == nil:
		stretch.Lost = fault.New(diagnose.Blame(err), "%s: one of their chunks %w", s.Describe(stream), err)
	default:
		stretch.Lost = fault.New(diagnose.Blame(err), "%s, messages %d to %d: their chunk %w", stream.Ledger, stretch.From, stretch.To, err)
	}
	return stretch
}

func checkChunk(stream state.Stream, chunk *record.Chunk) error {
	if stream.Ledger == nil {
		if _, isBucket := keyset.RowsOf(chunk); !isBucket {
			return fmt.Errorf("holds a %w", codec.ErrMalformed)
		}
		return nil
	}
	for i := range chunk.Len() {
		if err := checkRecord(chunk.At(i), stream.Ledger); err != nil {
			return fmt.Errorf("holds a %w", err)
		}
	}
	return nil
}

func checkRecord(r record.Record, l *state.Ledger) error {
	if l.IsPartition() {
		return r.Check()
	}
	if l.Scheduled {
		scheduled, err := record.ParseScheduled(r.Body)
		return cmp.Or(err, record.Record{Body: scheduled.Body}.Check())
	}
	_, original, err := record.Unwrap(r.Body)
	if err != nil {
		return err
	}
	return original.Check()
}
