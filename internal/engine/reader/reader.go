// Package reader finds stored messages: in a ledger's tail, in a cache of chunks, or in the store.
//
// A read pins nothing. It lets go of the lock to go to the store, and then looks again,
// since the ledger may have been trimmed or compacted meanwhile. Chunks only grow, so
// what is found under the lock can be decoded outside it.
package reader

import (
	"context"
	"errors"
	"fmt"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/store"
)

// A Reader reads the ledgers of one store.
type Reader struct {
	db      *commit.DB
	cache   cache
	fetches map[chunkAddress]*commit.Signal // the reads from the store that are under way
	claims  claims
}

type chunkAddress struct{ stream, seq uint64 }

// New returns a Reader with an empty cache.
func New(db *commit.DB) *Reader {
	return &Reader{db: db, fetches: map[chunkAddress]*commit.Signal{}, claims: claims{}}
}

// Find returns the span around a visible place, if it is in memory. If not, call Fetch and try again.
func (r *Reader) Find(tx *commit.Tx, p Place) (Span, bool) {
	home := p.locate()
	if home.Stream == 0 {
		return Span{from: home.From, to: home.To, survivors: p.Ledger.Compacted()}, true
	}
	chunk := tx.TailChunk(home.Stream, p.Seq)
	if chunk == nil {
		chunk = r.cache.get(home.Stream, p.Seq)
	}
	if chunk == nil {
		return Span{}, false
	}
	return Span{
		chunk:     chunk.WithClock(p.Ledger.Clock),
		from:      max(chunk.From, home.From),
		to:        min(chunk.Last, home.To, tx.Visible(p.Ledger)),
		survivors: home.Stream != p.Ledger.ID,
	}, true
}

// Fetch lets go of the lock to read the chunk of a place into the cache.
// The ledger may change meanwhile, so the caller starts again from Find.
func (r *Reader) Fetch(tx *commit.Tx, p Place) error {
	stream := p.locate().Stream
	address := chunkAddress{stream, p.Seq}
	if done := r.fetches[address]; done != nil {
		tx.Await(context.Background(), done)
		return nil
	}

	done := new(commit.Signal)
	r.fetches[address] = done
	chunk, err := tx.ReadChunk(stream, p.Seq)
	delete(r.fetches, address)
	done.Broadcast(tx)

	if err == nil {
		r.cache.put(store.StreamChunk{Stream: stream, Chunk: chunk})
		return nil
	}
	if errors.Is(err, commit.ErrUnreadable) {
		return err
	}
	// A chunk that was freed during the read is no sign of damage.
	stillNeeded := tx.State().Ledger(p.Ledger.ID) != nil && p.locate().Stream == stream
	if stillNeeded {
		return Corrupt(p.Ledger, p.Seq, fmt.Errorf("its chunk %w", err))
	}
	return nil
}

// ReadAhead fetches a place in the background, for a reader that will soon be there. Where chunks
// are of the usual size it goes further, so that a quick reader does not wait for a goroutine to start.
func (r *Reader) ReadAhead(tx *commit.Tx, p Place) {
	p = r.skipLoaded(tx, p)
	if !r.lacks(tx, p) || tx.Closed() {
		return
	}
	tx.Go(func() {
		tx := r.db.Lock()
		defer tx.Unlock()
		for range 2 {
			if r.lacks(tx, p) {
				_ = r.Fetch(tx, p) // the reader meets any error in its turn
			}
			p = r.skipLoaded(tx, p)
		}
	})
}

// skipLoaded returns the place after the span of p, if that is in memory and leaves room in the cache. Otherwise it returns p.
func (r *Reader) skipLoaded(tx *commit.Tx, p Place) Place {
	if span, inMemory := r.Find(tx, p); inMemory && span.chunk.Size() < 2*record.ChunkSize {
		return p.at(span.End() + 1)
	}
	return p
}

// lacks reports whether a place is visible, and is neither in memory nor on its way there.
func (r *Reader) lacks(tx *commit.Tx, p Place) bool {
	if p.Seq > tx.Visible(p.Ledger) {
		return false
	}
	_, inMemory := r.Find(tx, p)
	return !inMemory && r.fetches[chunkAddress{p.locate().Stream, p.Seq}] == nil
}

// load returns the span around a visible place. It may let go of the lock.
func (r *Reader) load(ctx context.Context, tx *commit.Tx, p Place) (Span, error) {
	for {
		if err := tx.CheckReadable(ctx); err != nil {
			return Span{}, err
		}
		if tx.State().Ledger(p.Ledger.ID) == nil {
			return Span{}, commit.TopicDeleted(p.Ledger.Topic)
		}
		if span, ok := r.Find(tx, p); ok {
			return span, nil
		}
		if err := r.Fetch(tx, p); err != nil {
			return Span{}, err
		}
	}
}

// CachedChunks returns how many chunks the cache holds.
func (r *Reader) CachedChunks(*commit.Tx) int { return len(r.cache.chunks) }

// DropCache gives back the cache's memory.
func (r *Reader) DropCache(*commit.Tx) { r.cache = cache{} }
