package engine

import (
	"errors"
	"sync/atomic"

	"github.com/brock/brock/internal/engine/proxy"
)

// A closer has later calls of Close wait for the first. They wait on a channel and not
// in a sync.Once, where they would keep the clock of a user's synctest bubble from moving.
type closer struct {
	begun atomic.Bool
	done  chan struct{}
	err   error // set before done is closed
}

// Close drains every Run, stores everything and releases the directory.
// Later calls wait for the first, and return what it did.
func (e *Engine) Close() error {
	if e.closer.begun.CompareAndSwap(false, true) {
		e.closer.err = e.shutDown()
		close(e.closer.done)
	}
	<-e.closer.done
	return e.closer.err
}

func (e *Engine) shutDown() error {
	// Writes go on during the drain, since handlers may publish and their acks have to be stored.
	tx := e.DB.Lock()
	e.Scheduler.Stop(tx)
	e.Dispatcher.BeginClose(tx)
	runs := e.Workers.Remaining(tx)
	tx.Unlock()
	awaitProxies := e.Proxies.BeginDrain(proxy.Attended) // the server through which a script would settle may be gone
	overdue := runs.AwaitDrains()
	awaitProxies()

	tx = e.DB.Lock()
	e.Keys.Finish(tx)
	e.Dispatcher.FinishClose(tx)
	failure := tx.StopWriting()
	e.Reader.DropCache(tx)
	e.Keys.DropCache()
	tx.Unlock()

	e.Gateway.Shut()

	// Only now can a Run return with handlers still running, as nothing that they do can be stored any more.
	runs.Abandon()
	if !e.DB.ReadOnly() {
		e.Inquiry.Close()
	}
	return errors.Join(overdue, failure, e.DB.Close())
}
