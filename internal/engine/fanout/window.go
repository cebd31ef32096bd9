package fanout

import (
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/limit"
)

// A Window bounds the messages that are on their way to the members which share a connection, however many those are.
// The zero value is empty, and the lock guards it.
type Window struct {
	bytes   int
	starved map[*fan]bool // those that have found it full
}

// hasRoom has the fan be stirred when there is some again.
func (w *Window) hasRoom(f *fan) bool {
	if w.bytes < limit.WindowBytes {
		return true
	}
	if w.starved == nil {
		w.starved = map[*fan]bool{}
	}
	w.starved[f] = true
	return false
}

// recharge brings the member's share of its window up to date. Under KeyShared its queue
// does not count, since that may wait for permits, and would then starve the connection's other members.
func (m *Member) recharge(tx *commit.Tx) {
	share := m.takenBytes
	if !m.fan.queuesBeyondPermits() {
		share += m.queuedBytes
	}
	w := m.request.Window
	w.bytes += share - m.share
	m.share = share
	if w.bytes < limit.WindowBytes {
		for f := range w.starved {
			f.appetite.Broadcast(tx)
		}
		clear(w.starved)
	}
}
