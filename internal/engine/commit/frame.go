package commit

import (
	"sync"

	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A frame is the entries that go to the journal in one write, and the callers that wait for them.
type frame struct {
	entries  state.Encoder    // begins with room for the journal's header
	features []format.Feature // those that its entries need
	streams  []record.Extent  // those that its entries add, and whose chunks are in no frame
	awaited  bool             // someone wants to know when it is durable
	hasSmall bool             // a small publish is in it
	urgent   bool             // it is to be written as soon as the journal is free

	finished bool
	err      error // set before done is broadcast
	done     Signal
	receipt  *Receipt // for the callers that do not wait, if there are any

	callers int            // how many have waited for it
	asleep  sync.WaitGroup // those of them that have not yet woken
}

// newFrame returns an empty frame that fills buf, which may be nil.
func newFrame(buf []byte) *frame {
	buf = append(buf[:0], make([]byte, journal.HeaderSize)...)
	return &frame{entries: state.NewEncoder(buf)}
}

func (f *frame) empty() bool { return f.entries.Len() == journal.HeaderSize }

// finish wakes the frame's callers with its result.
func (f *frame) finish(tx *Tx, err error) {
	f.finished = true
	f.err = err
	f.done.Broadcast(tx)
	if f.receipt != nil {
		f.receipt.finish(err)
		f.receipt = nil
	}
}
