package dispatch

import (
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
)

// A Handle is what a user's delivery keeps of the engine: a Delivery, or a place in a Bundle. The zero value is neither.
type Handle struct {
	delivery *Delivery
	bundle   *Bundle
	index    int
}

// Handle returns the handle of d.
func (d *Delivery) Handle() Handle { return Handle{delivery: d} }

// Attempt counts from 1.
func (h Handle) Attempt() int {
	if h.bundle != nil {
		return 1
	}
	return h.delivery.Attempt()
}

// Redriven reports whether the message was a dead letter, and has been given back.
func (h Handle) Redriven() bool { return h.bundle == nil && h.delivery.Redriven() }

// Remaining returns how many messages its taker has in hand from this one on.
func (h Handle) Remaining() int {
	if h.bundle != nil {
		return h.bundle.Len() - h.index
	}
	return 1
}

// Decode fills in a zero Record. Call it once, before the message is handled.
func (h Handle) Decode(r *reader.Record, blocks *record.Blocks) error {
	if b := h.bundle; b != nil {
		var stored record.Record
		b.reserved.Records[h.index].Load(&stored)
		return r.Fill(b.hub.sub.Topic.Partitions[b.reserved.Lane], &stored, blocks)
	}
	return h.delivery.decode(r, blocks)
}

// Delivery returns the Delivery, or nil for the zero Handle. It dissolves a bundle to get one.
func (h Handle) Delivery(tx *commit.Tx) *Delivery {
	if h.bundle != nil {
		return h.bundle.deliveryAt(tx, h.index)
	}
	return h.delivery
}
