package cursor

import "time"

// joinWindow is how long a round of a sweep takes in messages that become ready ahead of it.
// That lets keys which are behind catch up with each other, while those that it has passed do not wait long.
const joinWindow = 100 * time.Millisecond

// A sweep orders the ready messages that have to be read again: retries, and those that were held back.
// It goes through them in rounds, each in the order of the log, so that one read of a chunk serves all that lie in it.
type sweep struct {
	heap[*item] // an item's ticket is its round

	round     uint64
	at        Pos
	joinUntil time.Time
}

func newSweep() sweep {
	return sweep{heap: heap[*item]{place: placeOf, less: func(a, b *item) bool {
		return a.ticket < b.ticket || a.ticket == b.ticket && a.pos.before(b.pos)
	}}}
}

// add puts an item in this round if it still can, and otherwise in the next.
func (s *sweep) add(it *item, now time.Time) {
	it.ticket = s.round + 1
	if s.at.before(it.pos) && now.Before(s.joinUntil) {
		it.ticket = s.round
	}
	s.push(it)
}

// reach moves the sweep on to its first item.
func (s *sweep) reach(it *item, now time.Time) {
	if it.ticket > s.round {
		s.round = it.ticket
		s.joinUntil = now.Add(joinWindow)
	}
	s.at = it.pos
}

const (
	// timePerRetryRead is how many times as long as a read for a retry the next retries are held off, the read included.
	timePerRetryRead = 3
	// longestRetryPause bounds how late that makes a retry.
	longestRetryPause = time.Second
)

// NoteRetryRead says that a retry's chunk had to be read from the store, and how long that took.
//
// Retries with varied delays come due all over the log, and a read for each would leave no time for anything else.
// So the retries that come due in the next moments are left to gather, and then share their reads.
func (c *Cursor) NoteRetryRead(start, end time.Time) {
	if c.retriesHeldUntil.Before(start) {
		c.retriesHeldUntil = start
	}
	c.retriesHeldUntil = c.retriesHeldUntil.Add(timePerRetryRead * end.Sub(start))
	if latest := end.Add(longestRetryPause); c.retriesHeldUntil.After(latest) {
		c.retriesHeldUntil = latest
	}
}
