package cursor

// Mode says how consumers share a subscription.
type Mode int

// The root package documents the modes.
const (
	Exclusive Mode = iota
	Shared
)

// A policy is all that differs between the modes.
type policy struct {
	byPartition bool // a partition's messages form a group
	retryBlocks bool // a message that waits for its retry keeps its place in its group
	oneActive   bool // only the earliest consumer gets messages
}

func policyOf(mode Mode) policy {
	if mode == Exclusive {
		return policy{byPartition: true, retryBlocks: true, oneActive: true}
	}
	return policy{}
}

// groupOf returns the group that a message is ordered in, if any.
func (p policy) groupOf(partition int) (id uint64, ok bool) {
	return uint64(partition), p.byPartition
}
