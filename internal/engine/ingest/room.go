package ingest

import (
	"context"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// checkRoom refuses a batch if its new messages would take a topic past its cap.
// Scheduled messages that wait for room count as backlog, or a steady flow of others could keep them out for ever.
func (in *Intake) checkRoom(tx *commit.Tx, t *state.Topic, b *batch, now time.Time) error {
	if tx.State().Rules(t).Cap <= 0 {
		return nil
	}
	_, err := roomFor(tx, t, b.countNew(tx, t, now), in.timekeeper.AwaitingRoom(tx, t))
	return err
}

// RoomFor returns how many of count messages a topic's cap lets in, and if that is not all, why.
func RoomFor(tx *commit.Tx, t *state.Topic, count int) (fit int, err error) {
	return roomFor(tx, t, count, 0)
}

func roomFor(tx *commit.Tx, t *state.Topic, count, ahead int) (fit int, err error) {
	rules := tx.State().Rules(t)
	if rules.Cap <= 0 || count == 0 {
		return count, nil
	}
	backlog := t.Backlog() + int64(ahead)
	if backlog+int64(count) <= rules.Cap {
		return count, nil
	}
	remedy := "let its subscriptions catch up"
	if rules.Orphan {
		remedy = "it has no durable subscription, so create one with Start: Earliest, since one that starts at Latest discards the backlog"
	}
	return int(max(rules.Cap-backlog, 0)), fault.New(fault.ErrBacklogFull, "topic %s has a backlog of %d, and %d more would pass Retention.%s of %d; %s; or raise the limit",
		t.Name, backlog, count, rules.CapField, rules.Cap, remedy)
}

// neverFits reports whether count messages would pass a topic's cap even if it were empty.
// An orphan's cap does not count, as it goes when the topic gets a subscription.
func neverFits(tx *commit.Tx, t *state.Topic, count int) bool {
	rules := tx.State().Rules(t)
	return !rules.Orphan && int64(count) > rules.Cap
}

// AwaitRoom lets go of the lock until a topic that refused messages may take them, or until ctx ends.
func (in *Intake) AwaitRoom(ctx context.Context, tx *commit.Tx) { tx.Await(ctx, &in.room) }

// RoomAwaited reports whether anyone may be in AwaitRoom.
func (in *Intake) RoomAwaited(tx *commit.Tx) bool { return in.room.Awaited(tx) }

// RoomMayHaveChanged has all who are in AwaitRoom look again.
func (in *Intake) RoomMayHaveChanged(tx *commit.Tx) { in.room.Broadcast(tx) }
