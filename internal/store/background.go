package store

// Merging large tables can take seconds. So it runs as a task, on a goroutine of its own, while
// checkpoints go on. Only one task runs at a time, and a task never writes a key.

import "fmt"

// upkeep is what a Store knows of its merging and reclaiming. Only the store's own goroutine uses it, postponed apart.
type upkeep struct {
	task      *task
	failed    error // a task has failed, so nothing more may be written
	reclaim   reclaimProgress
	garbage   garbage
	rewritten []uint64 // value logs that Badger may not have removed yet, and would fail to rewrite again
	postponed postponements
}

type task struct {
	done chan struct{}
	err  error // set before done is closed
	// finish takes in the task's result, on the store's goroutine.
	finish func(error) error
	// The memtable must not be flushed during a task. It has room for keysLeft more keys.
	keysLeft int
}

// start begins a task. None may be running.
func (s *Store) start(t *task, run func() error) {
	t.done = make(chan struct{})
	s.upkeep.task = t
	go func() {
		defer close(t.done)
		t.err = s.guard(run)
	}()
}

// Idle returns a channel that is closed once the task that is running, if any, has ended.
func (s *Store) Idle() <-chan struct{} {
	if t := s.upkeep.task; t != nil {
		return t.done
	}
	none := make(chan struct{})
	close(none)
	return none
}

// MayStall reports whether a Commit may have to wait for a merge, or make one.
func (s *Store) MayStall() bool { return s.upkeep.task != nil || s.tablesSlowReads() }

// awaitTask waits for the task that is running, if any. It fails if any task ever has.
func (s *Store) awaitTask() error {
	if t := s.upkeep.task; t != nil {
		<-t.done
		s.upkeep.task = nil
		s.upkeep.failed = t.finish(t.err)
	}
	return s.upkeep.failed
}

// pollTask is awaitTask that does not wait.
func (s *Store) pollTask() (running bool, err error) {
	if s.upkeep.task == nil {
		return false, s.upkeep.failed
	}
	select {
	case <-s.upkeep.task.done:
		return false, s.awaitTask()
	default:
		return true, nil
	}
}

// tablesMayBeUndone reports whether a merge beside the checkpoints has yet to prove good.
func (s *Store) tablesMayBeUndone() bool { return s.upkeep.task != nil }

// makeRoomForKey waits for the task that is running, once the memtable may be full.
func (s *Store) makeRoomForKey() error {
	t := s.upkeep.task
	if t == nil {
		return nil
	}
	t.keysLeft--
	if t.keysLeft >= 0 {
		return nil
	}
	return s.awaitTask()
}

// prepareToClose ends the upkeep. After an error, Badger must be left open.
func (s *Store) prepareToClose() error {
	if err := s.checkLogsCanClose(); err != nil {
		return fmt.Errorf("%w; Badger is left open and idle, since closing it would never end", err)
	}
	if s.awaitTask() == nil {
		return nil
	}
	if err := s.saveMemtableForUndo(); err != nil {
		return fmt.Errorf("%w; Badger is left open and idle, since closing it after a failed merge would lose data", err)
	}
	return nil
}
