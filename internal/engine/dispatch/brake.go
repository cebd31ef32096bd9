package dispatch

import (
	"log/slog"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
)

const (
	shortestBrake = 10 * time.Millisecond
	longestBrake  = time.Minute
	// warnOfBrakeAfter is how many failures in a row are logged. The brake has then lasted over half a second.
	warnOfBrakeAfter = 8
)

// A brake slows a subscription whose new batches keep failing whole, as they do while a database is down.
// Without it they would all be taken and halved in an instant, and the backlog would come back in batches of one.
// A poison message cannot set it off, since the halves of its batch are not new.
type brake struct {
	failures int // of new batches, with no success between
	until    time.Time
}

// Succeeded releases the brake.
func (b *BatchAttempt) Succeeded(tx *commit.Tx) {
	if h := b.hub; h.brake.failures > 0 {
		h.brake = brake{}
		h.wake(tx)
	}
}

// Failed is for a batch that has failed whole. Those that ran side by side count as one failure.
func (b *BatchAttempt) Failed(tx *commit.Tx) {
	h := b.hub
	if !b.isNew || h.brake.failures != b.failures {
		return
	}
	h.brake.failures++
	if h.brake.failures == 1 {
		return
	}
	growth := cursor.Retry{MaxAttempts: fault.Unlimited, Backoff: shortestBrake, MaxBackoff: longestBrake}
	if configured := h.sub.Config.On(h.sub.Topic).Retry.MaxBackoff; configured > 0 {
		growth.MaxBackoff = min(longestBrake, configured)
	}
	delay, _ := growth.Next(h.brake.failures-1, cursor.Advice{})
	h.brake.until = time.Now().Add(delay)
	h.leases.session.NoteBrake(tx, h.brake.until)
	if h.brake.failures == warnOfBrakeAfter {
		tx.Note(slog.LevelWarn, "brock: a subscription's batches keep failing, so it slows down until one succeeds", "topic", h.sub.Topic.Name, "subscription", h.sub.Name)
	}
}

// mayOpenBatch reports whether a worker may take the first message of a batch. If not, it will be woken.
func (h *hub) mayOpenBatch(tx *commit.Tx) bool {
	if h.brake.failures > 0 && time.Now().Before(h.brake.until) {
		h.leases.alarm.By(tx, h.brake.until)
		return false
	}
	return h.search.batch == nil
}
