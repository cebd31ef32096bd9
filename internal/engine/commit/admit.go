package commit

// Back-pressure bounds the journal and the tails, by making writes wait while checkpoints are behind.
//
// Writes are sorted into classes by their size. Each class has a queue of its own, and an allowance
// that the other classes cannot use up. So a small write never queues behind a large one, and a
// flood of small ones cannot keep a large one out.

import (
	"container/list"
	"context"
	"log/slog"
	"time"
)

const (
	// sharedAllowance is how many pending bytes there may be before each class is held to its own allowance.
	sharedAllowance = 14 << 20
	// ownAllowance is what the small class and the medium class may each write between two cuts, whatever the others do.
	ownAllowance = 1 << 20
	// frameAllowance is how much one class may put in a frame before its next write waits for the next frame.
	// Everyone in a frame waits for all of it to be written.
	frameAllowance = 4 << 20

	largestSmallWrite  = 32 << 10
	largestMediumWrite = ownAllowance

	// longWait is how long a write waits before that is logged.
	longWait = 2 * time.Second
)

// A sizeClass sorts a write by its size.
type sizeClass int

const (
	smallWrites sizeClass = iota
	mediumWrites
	largeWrites
	sizeClasses
)

func classOf(size int) sizeClass {
	switch {
	case size <= largestSmallWrite:
		return smallWrites
	case size <= largestMediumWrite:
		return mediumWrites
	}
	return largeWrites
}

// Waits describes the writes that back-pressure has held up.
type Waits struct {
	// Waiting is how many are held up now.
	Waiting int64
	// Total is the sum of the waits that have ended since Open.
	Total time.Duration
}

// admission decides when each write may go ahead.
type admission struct {
	queues [sizeClasses]writeQueue
	// admitted is the class that pays for what is written in this hold of the lock.
	admitted sizeClass

	waits  Waits
	watch  *Alarm // looks for a long wait
	warned bool   // of the present run of waits
}

// A writeQueue is one class's waiting writes, and what the class has written.
type writeQueue struct {
	waiters     list.List // of *waiter, oldest first
	sinceCut    int
	inOpenFrame int
}

// A waiter is a write in a queue. Only the first of a queue is woken, and it wakes the next as it leaves.
type waiter struct {
	since time.Time
	turn  Signal
}

func (q *writeQueue) first() *waiter {
	if front := q.waiters.Front(); front != nil {
		return front.Value.(*waiter)
	}
	return nil
}

func (q *writeQueue) wakeFirst(tx *Tx) {
	if w := q.first(); w != nil {
		w.turn.Broadcast(tx)
	}
}

// Admit is AdmitBytes for a write that holds no messages, such as an ack or a change of config.
func (tx *Tx) Admit(ctx context.Context) error { return tx.AdmitBytes(ctx, 0) }

// AdmitBytes says why a write of about that size cannot be made, if so. It lets go of the
// lock until it is the write's turn. The write must follow in the same hold of the lock.
func (tx *Tx) AdmitBytes(ctx context.Context, size int) error {
	a := &tx.checkpoints.admission
	if err := tx.checkWritable(ctx); err != nil {
		return err
	}
	class := classOf(size)
	mustWait := a.queues[class].first() != nil || !a.hasAllowance(tx, size) || a.fillsFrame(class)
	if mustWait {
		if err := a.awaitTurn(ctx, tx, size); err != nil {
			return err
		}
	}
	a.admitted = class
	if class == smallWrites && size > 0 {
		tx.pipeline.open.hasSmall = true
	}
	return nil
}

// Waits describes the writes that back-pressure has held up.
func (tx *Tx) Waits() Waits { return tx.checkpoints.admission.waits }

// AwaitAsWrite is Await for a write that another package holds up. It counts in Waits.
func (tx *Tx) AwaitAsWrite(ctx context.Context, s *Signal) {
	waits, since := &tx.checkpoints.admission.waits, time.Now()
	waits.Waiting++
	tx.Await(ctx, s)
	waits.Waiting--
	waits.Total += time.Since(since)
}

// hasAllowance reports whether a write may be made before the next cut.
func (a *admission) hasAllowance(tx *Tx, size int) bool {
	if tx.checkpoints.pending < sharedAllowance {
		return true
	}
	class := classOf(size)
	used := a.queues[class].sinceCut
	if class == largeWrites {
		return used == 0 // its own allowance is one write, whatever the size
	}
	return used+size <= ownAllowance
}

func (a *admission) fillsFrame(class sizeClass) bool {
	return a.queues[class].inOpenFrame >= frameAllowance
}

// awaitTurn lets go of the lock until a write is the first of its class and there is room for it.
func (a *admission) awaitTurn(ctx context.Context, tx *Tx, size int) error {
	// The logger may publish. If it were called from a place in the queue, it would wait behind its own caller.
	if len(tx.notes) > 0 {
		tx.Unlocked(func() {})
	}

	class := classOf(size)
	q := &a.queues[class]
	w := &waiter{since: time.Now()}
	place := q.waiters.PushBack(w)
	a.waits.Waiting++
	defer func() {
		q.waiters.Remove(place)
		a.waits.Waiting--
		a.waits.Total += time.Since(w.since)
		q.wakeFirst(tx)
	}()

	for {
		if err := tx.checkWritable(ctx); err != nil {
			return err
		}
		switch {
		case q.first() != w:
		case !a.hasAllowance(tx, size):
			if err := tx.checkpoints.starvation(); err != nil {
				return err
			}
			tx.pipeline.wake()
		case a.fillsFrame(class):
			tx.Hurry()
		default:
			return nil
		}
		a.watch.After(tx, longWait)
		tx.Await(ctx, &w.turn)
	}
}

// count charges bytes that have been written to the class that was admitted.
func (a *admission) count(bytes int) {
	q := &a.queues[a.admitted]
	q.sinceCut += bytes
	q.inOpenFrame += bytes
}

// endHold comes before the lock is released. What is written without being admitted counts as small.
func (a *admission) endHold() { a.admitted = smallWrites }

// frameClosed gives each class its room in a new frame.
func (a *admission) frameClosed(tx *Tx) {
	for class := range a.queues {
		q := &a.queues[class]
		if q.inOpenFrame >= frameAllowance {
			q.wakeFirst(tx)
		}
		q.inOpenFrame = 0
	}
}

// renew follows a cut, and gives each class its allowance again.
func (a *admission) renew() {
	for class := range a.queues {
		a.queues[class].sinceCut = 0
		a.queues[class].inOpenFrame = 0 // what Open replays is counted, and lies in no open frame
	}
}

// wake has the first write of each queue look again.
func (a *admission) wake(tx *Tx) {
	for class := range a.queues {
		a.queues[class].wakeFirst(tx)
	}
}

// warnOfLongWait logs once that writes are held up, and not again until it has found none waiting.
func (a *admission) warnOfLongWait(tx *Tx) {
	if a.waits.Waiting == 0 {
		a.warned = false
		return
	}
	var longest time.Duration
	for class := range a.queues {
		if w := a.queues[class].first(); w != nil {
			longest = max(longest, time.Since(w.since))
		}
	}
	if longest >= longWait && !a.warned {
		a.warned = true
		tx.Note(slog.LevelWarn, "brock: writes are waiting, because they come faster than the disk stores them",
			"writes", a.waits.Waiting, "longest", longest)
	}
	a.watch.After(tx, longWait)
}
