package server

// A message's ledger is the ID of its partition in the store, which is never used again, and its entry is its sequence.
// A batch is stored as single messages, so a producer's ID of one of them counts on from the first by its batch index.

import (
	"math"

	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

var (
	oldest = reader.Position{}
	newest = reader.Position{Seq: record.MaxSeq}
)

func idOf(l *state.Ledger, seq uint64) protocol.MessageID {
	return protocol.MessageID{Ledger: int64(l.ID), Entry: int64(seq)}
}

// seqOf refuses an ID that is not of the partition.
func seqOf(l *state.Ledger, id protocol.MessageID) (uint64, error) {
	if id.Ledger != int64(l.ID) {
		return 0, fault.New(fault.ErrInvalid, "the message ID %d:%d is not one of %s, whose ledger is %d", id.Ledger, id.Entry, l, l.ID)
	}
	return uint64(max(id.Entry, 0)) + uint64(id.BatchIndex), nil
}

// seqsOf leaves out the IDs that are not of the partition, and returns an error for one of those.
func seqsOf(l *state.Ledger, ids []protocol.MessageID) (seqs []uint64, refusal error) {
	seqs = make([]uint64, 0, len(ids))
	for _, id := range ids {
		switch seq, err := seqOf(l, id); {
		case err != nil:
			refusal = err
		case seq == 0:
			refusal = fault.New(fault.ErrInvalid, "%s has no message with the ID %d:%d", l, id.Ledger, id.Entry)
		case !id.Pending:
			seqs = append(seqs, seq)
		}
	}
	return seqs, refusal
}

// seekTarget refuses the ID of another topic, by which a subscription could skip its whole backlog.
func seekTarget(l *state.Ledger, id protocol.MessageID) (reader.Position, error) {
	switch id.Ledger {
	case -1:
		return oldest, nil
	case math.MaxInt64:
		return newest, nil
	}
	seq, err := seqOf(l, id)
	return reader.Position{Seq: seq}, err
}

// readerStart takes any ID, since a client gives the same one to all partitions and compares IDs itself. It also drops the message named, if it is to.
func readerStart(l *state.Ledger, id protocol.MessageID) reader.Position {
	switch seq, err := seqOf(l, id); {
	case err == nil:
		return reader.Position{Seq: seq}
	case id.Ledger < int64(l.ID):
		return oldest
	}
	return newest
}
