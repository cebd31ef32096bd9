package dispatch

import (
	"time"

	"github.com/brock/brock/internal/engine/commit"
)

// A BatchAttempt is one call of a batch handler.
type BatchAttempt struct {
	hub      *hub
	isNew    bool // it has several messages, and none has been in a batch that failed
	failures int  // of the brake, when it began

	// extended is when the ack timeout last started. The leases share it, so that
	// a handler which extends after each message costs no more than one that does so once.
	extended time.Time
}

func (h *hub) newBatchAttempt(size int, now time.Time) *BatchAttempt {
	return &BatchAttempt{hub: h, isNew: size > 1, failures: h.brake.failures, extended: now}
}

// BeginBatch starts the attempts of a batch whose leases are all live.
func (c *Consumer) BeginBatch(tx *commit.Tx, members []*Delivery, now time.Time) *BatchAttempt {
	b := c.hub.newBatchAttempt(len(members), now)
	for _, d := range members {
		b.enrol(d, len(members))
		d.RestartTimeout(tx, now)
		b.isNew = b.isNew && c.hub.sub.Attempts.Get(d.lease.Pos).BatchLimit == 0
	}
	return b
}

// enrol has a delivery share the fate and the timeout of a batch of that size.
func (b *BatchAttempt) enrol(d *Delivery, size int) {
	d.lease.BatchSize = size
	d.lease.Extended = &b.extended
}

// Extend starts the ack timeout of all the members again.
func (b *BatchAttempt) Extend(*commit.Tx) { b.extended = time.Now() }
