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

func (m Mode) String() string {
	if names := [...]string{"Exclusive", "Shared", "Failover", "KeyShared"}; 0 <= m && int(m) < len(names) {
		return names[m]
	}
	return "no mode"
}

// Ordered reports whether the mode hands out each partition in order.
func (m Mode) Ordered() bool { return policyOf(Config{Mode: m}).byPartition }

// A policy is all that differs between the modes.
type policy struct {
	byPartition bool // a partition's messages form a group
	byKey       bool // a key's messages form a group
	sharesKeys  bool // a key's group only lines its messages up, and no lease holds it
	oneInBatch  bool // a batch takes only the first of a key's group
	retryBlocks bool // a message that waits for its retry keeps its place in its group
	oneActive   bool // only the earliest consumer gets messages
}

func policyOf(cfg Config) policy {
	switch cfg.Mode {
	case Shared:
		return policy{byKey: cfg.LockKeys || cfg.ThrottleKeys, sharesKeys: !cfg.LockKeys, oneInBatch: cfg.LockKeys}
	case KeyShared:
		return policy{byKey: true, retryBlocks: true, oneInBatch: cfg.LockKeys}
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
