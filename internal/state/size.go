package state

import "slices"

// About what each thing takes in a snapshot, in bytes.
const (
	ledgerBytes = 32
	laneBytes   = 16
	layerBytes  = 32
	senderBytes = 64
)

// A Resize is about how many bytes some entries have added to a snapshot of the state, and removed from it.
// It counts only what can become large, and tells when a new snapshot would save space.
type Resize struct{ Added, Removed int }

// TakeResize returns the Resize of the entries since the last call.
func (s *State) TakeResize() Resize {
	resized := s.resized
	s.resized = Resize{}
	return resized
}

// storedBytes returns about what a topic takes in a snapshot, without its subscriptions.
func (t *Topic) storedBytes() int {
	bytes := len(t.Name) + ledgerBytes*len(t.Partitions) + senderBytes*len(t.Senders)
	for _, schema := range slices.Concat(t.Schemas(), t.ForeignSchemas) {
		bytes += len(schema)
	}
	return bytes
}

// storedBytes returns about what a subscription takes in a snapshot.
func (sub *Subscription) storedBytes() int {
	if sub.Config.NonDurable {
		return 0
	}
	return len(sub.Name) + len(sub.LastFailure.Cause) + ledgerBytes + laneBytes*len(sub.Lanes)
}
