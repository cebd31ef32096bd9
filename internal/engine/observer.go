package engine

import (
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/state"
)

// The observer passes the events of package commit to the packages above it.
type observer struct {
	reader     *reader.Reader
	keeper     *keys.Keeper
	intake     *ingest.Intake
	dispatcher *dispatch.Dispatcher
}

func (o observer) Revealing(tx *commit.Tx, l *state.Ledger, seq uint64) {
	if l.Scheduled {
		return // those are not for readers yet
	}
	o.dispatcher.Revealing(tx, l, seq)
	o.reader.WakeFollowers(tx, l)
}

func (o observer) Committed(tx *commit.Tx) {
	// Any commit may have made room, whether by an ack, a trim or a new config.
	o.intake.RoomMayHaveChanged(tx)
	o.keeper.Tend(tx)
}

func (o observer) Quiet(tx *commit.Tx) {
	o.reader.DropCache(tx)
	o.keeper.DropCache()
}

func (o observer) Failed(tx *commit.Tx) { o.dispatcher.Halt(tx) }
