package blame

import (
	"cmp"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

// maxNamed is how many suspects the warning at Open names.
const maxNamed = 8

// An Inquiry holds the suspects of one store, and the file that records them and what is running.
type Inquiry struct {
	db     *commit.DB
	file   file
	boot   string
	warned atomic.Bool // that the file has failed

	// The lock guards the rest.
	suspects []*suspect // all that Open found, in the order of their claims to the first turn
	bySub    map[*state.Subscription]map[cursor.Pos]*suspect
	gate     gate
}

// A suspect is a message that was running when the process died, and has had no handler return since.
type suspect struct {
	sub   *state.Subscription
	entry entry // as it was at Open
	claim int   // its place in Inquiry.suspects

	mu   sync.Mutex // guards slot, which is written without the engine's lock
	slot *Slot      // nil once the suspect is cleared
}

func compareClaims(a, b *suspect) int { return cmp.Compare(a.claim, b.claim) }

// New returns an Inquiry with no suspects, and touches no file.
func New(db *commit.DB) *Inquiry {
	q := &Inquiry{db: db, boot: disk.BootID(), bySub: map[*state.Subscription]map[cursor.Pos]*suspect{}}
	q.file.path = filepath.Join(db.Dir().Path, fileName)
	q.file.seal = q.sealOf(db.Epochs().Current)
	q.file.moved = db.Dir().HasMoved
	q.file.failed = q.warnOfFailure
	return q
}

func (q *Inquiry) sealOf(epoch uint64) seal { return newSeal(q.db.Dir().Witness.Store, epoch, q.boot) }

// Resume reads what the last process left, and replaces the file. Call it once, before any handler runs.
// It cannot fail: a file that is stale, damaged or missing only names no suspects.
func (q *Inquiry) Resume() {
	if !q.isWritable() {
		q.file.close() // a store that is only read gets no file, and its writer's is none of its business
		return
	}
	entries, running := weigh(readEntries(q.file.path, q.sealOf(q.db.Epochs().Previous)))

	tx := q.db.Lock()
	for _, e := range entries {
		if sub := awaiting(tx, e.message); sub != nil {
			q.add(&suspect{sub: sub, entry: e})
		}
	}
	q.warnOfDeath(tx, running)
	suspects := q.suspects
	tx.Unlock()

	_ = q.file.remove() // if this fails, so does making the file, which is reported
	for i, slot := range q.file.take(len(suspects)) {
		suspects[i].slot = slot
		slot.write(&suspects[i].entry)
	}
}

func (q *Inquiry) isWritable() bool {
	tx := q.db.Lock()
	defer tx.Unlock()
	return tx.Err() == nil
}

// awaiting returns a message's subscription, if that exists and has yet to ack the message.
func awaiting(tx *commit.Tx, m message) *state.Subscription {
	redriven := tx.State().Ledger(m.sub) // it has its subscription's ID
	if redriven == nil || redriven.Owner == nil {
		return nil
	}
	sub := redriven.Owner
	exists := 0 <= m.pos.Lane && m.pos.Lane < len(sub.Lanes) && m.pos.Seq <= sub.Ledger(m.pos.Lane).Head
	if !exists || sub.IsAcked(m.pos) {
		return nil
	}
	return sub
}

func (q *Inquiry) add(s *suspect) {
	s.claim = len(q.suspects)
	q.suspects = append(q.suspects, s)
	if q.bySub[s.sub] == nil {
		q.bySub[s.sub] = map[cursor.Pos]*suspect{}
	}
	q.bySub[s.sub][s.entry.pos] = s
	if s.entry.takesTurns() {
		q.gate.expect(s)
	}
}

func (q *Inquiry) remove(tx *commit.Tx, s *suspect) {
	delete(q.bySub[s.sub], s.entry.pos)
	if len(q.bySub[s.sub]) == 0 {
		delete(q.bySub, s.sub)
	}
	q.gate.stopExpecting(tx, s)
}

func (q *Inquiry) warnOfDeath(tx *commit.Tx, running map[message]bool) {
	var names []string
	for _, s := range q.suspects {
		if running[s.entry.message] && len(names) < maxNamed {
			names = append(names, s.String())
		}
	}
	if len(names) > 0 {
		tx.Note(slog.LevelWarn, "brock: the process died while handlers were running, so their messages are suspects",
			"dir", q.db.Dir().Path, "suspects", len(q.suspects), "running", names)
	}
}

func (q *Inquiry) warnOfFailure(cause error) {
	if q.warned.Swap(true) {
		return
	}
	tx := q.db.Lock()
	defer tx.Unlock()
	tx.Note(slog.LevelWarn, "brock: cannot record which messages are running, so one that kills the process may not be found",
		"file", q.file.path, "error", cause)
}

// Suspects yields a subscription's, in no order.
func (q *Inquiry) Suspects(_ *commit.Tx, sub *state.Subscription) iter.Seq[cursor.Pos] {
	return func(yield func(cursor.Pos) bool) {
		for pos := range q.bySub[sub] {
			// Receive, Seek and retention settle messages without a word to this package.
			if !sub.IsAcked(pos) && !yield(pos) {
				return
			}
		}
	}
}

// Count returns how many of a subscription's messages are suspects.
func (q *Inquiry) Count(tx *commit.Tx, sub *state.Subscription) (n int64) {
	for range q.Suspects(tx, sub) {
		n++
	}
	return n
}

// Close comes after the last commit, and before the directory is released. It leaves the file only
// if there are suspects, so that a command which opens the store between two crashes does not clear them.
func (q *Inquiry) Close() {
	q.file.close()
	if !q.isWritable() {
		return // the store has not been closed cleanly, so the file still has the right seal
	}
	tx := q.db.Lock()
	var contents []byte
	closed := q.sealOf(0)
	for _, s := range q.suspects {
		if q.bySub[s.sub][s.entry.pos] == s && awaiting(tx, s.entry.message) != nil {
			var slot [slotSize]byte
			closed.encode(&slot, &s.entry)
			contents = append(contents, slot[:]...)
		}
	}
	tx.Unlock()

	q.file.replace(contents)
}

func (s *suspect) String() string {
	if s.entry.pos.Lane == s.sub.Redriven.Lane {
		return fmt.Sprintf("%s, redriven message %d", s.sub, s.entry.pos.Seq)
	}
	return fmt.Sprintf("%s, message %d:%d", s.sub, s.entry.pos.Lane, s.entry.pos.Seq)
}

// recordTurn notes that the suspect's handler is running in a turn. Call it without the lock.
func (s *suspect) recordTurn(turn uint32, handlerAge age) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot != nil {
		e := s.entry
		e.turn = turn
		e.age = handlerAge
		s.slot.write(&e)
	}
}

// erase takes the suspect out of the file. Call it without the lock.
func (s *suspect) erase() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slot != nil {
		s.slot.Clear()
		s.slot = nil
	}
}
