package state

import (
	"math"

	"github.com/twmb/murmur3"
)

// AnyPartition stands where a producer or a consumer is not bound to one partition.
const AnyPartition = -1

// KeyHash is Pulsar's. It is part of the format, since a key must stay in its partition.
func KeyHash(key []byte) int { return int(murmur3.Sum32(key) & math.MaxInt32) }

// Route returns the partition for a message. Those with no key take turns.
func (t *Topic) Route(key []byte) *Ledger {
	switch {
	case len(t.Partitions) == 1:
		return t.Partitions[0]
	case len(key) > 0:
		return t.Partitions[KeyHash(key)%len(t.Partitions)]
	}
	l := t.Partitions[t.nextKeyless]
	t.nextKeyless = (t.nextKeyless + 1) % len(t.Partitions)
	return l
}
