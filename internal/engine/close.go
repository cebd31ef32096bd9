package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Close drains every Run, stores everything and releases the directory.
// Later calls wait for the first and return what it did.
func (e *Engine) Close() error {
	e.mu.Lock()
	if e.phase != serving {
		e.unlock()
		<-e.done
		return e.closeErr
	}
	e.phase = draining
	e.haltConsumers()
	runs := slices.Collect(maps.Keys(e.runs))
	e.unlock()

	abandoned := awaitDrains(runs)
	failure := e.stopWriting()
	close(e.abandon)
	for _, r := range runs {
		<-r.returned
	}
	close(e.stopLoops)
	e.readers.Wait()
	e.closeErr = errors.Join(abandoned, failure, e.loops.Wait(), e.closeFiles())
	close(e.done)
	return e.closeErr
}

// awaitDrains runs without the lock.
func awaitDrains(runs []*run) error {
	var stuck []string
	for _, r := range runs {
		<-r.drained
		stuck = append(stuck, r.overdue...)
	}
	if len(stuck) == 0 {
		return nil
	}
	slices.Sort(stuck)
	return fmt.Errorf("brock: handlers outlasted DrainTimeout and were cancelled: %s", strings.Join(stuck, "; "))
}

// stopWriting takes the lock, refuses all further calls and makes the last checkpoint.
func (e *Engine) stopWriting() error {
	e.mu.Lock()
	defer e.unlock()
	e.storeIdleTimes()
	e.phase = closed
	e.progress.broadcast()
	for _, s := range e.live {
		s.alarm.stop()
	}
	// The journal first, since a full disk may hold up the checkpoint.
	e.syncDue = true
	e.sync()
	err := e.checkpointNow(context.Background())
	for e.writing != nil { // after a failure, a caller may still be in the journal
		done := e.writing.done
		e.unlock()
		<-done
		e.mu.Lock()
	}
	e.linger.stop()
	e.syncLater.stop()
	e.idle.stop()
	e.cache = cache{}
	return err
}
