package reader

import (
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Place is one sequence of a ledger.
type Place struct {
	Ledger *state.Ledger
	Seq    uint64
	// Compacted reads survivors up to the horizon. Otherwise they are read only where the messages have been trimmed.
	Compacted bool
}

// at returns the same ledger, read the same way, at another sequence.
func (p Place) at(seq uint64) Place {
	p.Seq = seq
	return p
}

// locate returns the stream that holds a place, or 0 if none does, and the sequences
// for which the answer is the same. It reads the state, so its caller holds the lock.
func (p Place) locate() record.Extent {
	l := p.Ledger
	boundary := l.Boundary(p.Compacted)
	switch {
	case p.Seq <= boundary:
		return record.Extent{Stream: l.Survivors.Stream, From: 1, To: boundary}
	case p.Seq <= l.Floor:
		return record.Extent{From: 1, To: l.Floor}
	}
	return record.Extent{Stream: l.ID, From: max(boundary, l.Floor) + 1, To: record.MaxSeq}
}

// A Span is a stretch of a ledger, with every message that the ledger has there. Where
// the ledger has been trimmed, it has none. A span never changes, so it needs no lock.
type Span struct {
	chunk     record.Chunk // may go further than the span, at both ends
	from, to  uint64
	survivors bool
}

// Covers reports whether the span can answer for seq.
func (s *Span) Covers(seq uint64) bool { return s.from <= seq && seq <= s.to }

// End returns the last sequence that the span covers.
func (s *Span) End() uint64 { return s.to }

// First returns the span's first message at or after seq.
func (s *Span) First(seq uint64) (record.Record, bool) {
	i := s.chunk.Search(seq)
	if i == s.chunk.Len() {
		return record.Record{}, false
	}
	r := s.chunk.At(i)
	return r, r.Seq <= s.to
}

// IsDense reports whether the span has a message for every sequence that it covers.
func (s *Span) IsDense() bool { return s.chunk.IsDense() }

// MeanSize returns about how many bytes each message of a dense span takes.
func (s *Span) MeanSize() int { return s.chunk.Size() / s.chunk.Len() }

// Load is First for a sequence that a dense span covers. It saves a search and some copies.
func (s *Span) Load(seq uint64, into *record.Record) { s.chunk.Load(int(seq-s.chunk.From), into) }

// last returns the span's last message at or before seq.
func (s *Span) last(seq uint64) (record.Record, bool) {
	i := s.chunk.Search(seq + 1)
	if i == 0 {
		return record.Record{}, false
	}
	r := s.chunk.At(i - 1)
	return r, r.Seq >= s.from
}
