// Package limit declares the limits that users can meet. The Log, the broker
// back ends and the command all take them from here, so that they cannot drift apart.
package limit

import "time"

const (
	// FieldBytes is the longest key, content type or dedup key.
	FieldBytes = 64 << 10
	// DefaultMessageBytes is the default of Options.MaxMessageBytes.
	DefaultMessageBytes = 5 << 20
	// DefaultDedupWindow is the default of TopicConfig.DedupWindow.
	DefaultDedupWindow = 10 * time.Minute
	// EventTimeLead is how far an event time on a compacted topic may be ahead of the clock without a warning.
	EventTimeLead = time.Hour

	// CommitBytes is the most that one publish, or the emits of one ack, may hold.
	CommitBytes = 32 << 20
	// CommitMessages is the most messages in one publish, or in the emits of one ack.
	CommitMessages = 100_000
	// BodyBytes is the largest message as it is stored. It is above CommitBytes to allow
	// for the lengths in the encoding, which only millions of properties come near.
	BodyBytes = CommitBytes + 1<<20

	// Partitions is the most that a topic can have.
	Partitions = 256
	// Unacked is how many messages of a subscription may be in flight. At that number it reads no further.
	Unacked = 100_000
	// BusyKeys is how many keys of a subscription may have a message in flight or, under
	// KeyShared, waiting for a retry. At that number it reads no further.
	BusyKeys = 200_000
	// BatchMessages is the most messages in a batch, whatever its Size. They are settled in one hold of the lock.
	BatchMessages = 10_000
	// RatedKeys is how many other keys must be delivered before KeyRate may forget one that has used some of its tokens.
	RatedKeys = 200_000
)
