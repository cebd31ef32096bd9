package cursor

// Mode says how consumers share a subscription.
type Mode int

// The root package documents the modes.
const (
	Exclusive Mode = iota
	Shared
	Failover
	KeyShared
)

// Ordered reports whether the mode hands out each partition in order.
func (m Mode) Ordered() bool { return policyOf(m, false).byPartition }

// A policy is all that differs between the modes.
type policy struct {
	byPartition bool // a partition's messages form a group
	byKey       bool // a key's messages form a group
	retryBlocks bool // a message that waits for its retry keeps its place in its group
	oneActive   bool // only the earliest consumer gets messages
}

// policyOf returns a mode's policy. lockKeys keeps a key from two consumers at once even where nothing is ordered.
func policyOf(mode Mode, lockKeys bool) policy {
	switch mode {
	case Shared:
		return policy{byKey: lockKeys}
	case KeyShared:
		return policy{byKey: true, retryBlocks: true}
	}
	return policy{byPartition: true, retryBlocks: true, oneActive: true}
}

// Route is what a message can be ordered by.
type Route struct {
	Partition int
	// Key is a hash of the key, or 0 for none. Keys that collide only wait for each other.
	Key uint64
}

// groupOf returns the group that a message is ordered in, if any.
func (p policy) groupOf(r Route) (id uint64, ok bool) {
	if p.byPartition {
		return uint64(r.Partition), true
	}
	return r.Key, p.byKey && r.Key != 0
}
