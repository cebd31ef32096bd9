package api

import "slices"

// Harm says what a problem does to a service. It is empty for none.
type Harm string

// The kinds of harm, from the worst to the least.
const (
	Stopped     Harm = "stopped"     // nothing is written or delivered
	DiskFull    Harm = "disk-full"   // every publish is refused
	TopicFull   Harm = "topic-full"  // one topic's publishes are refused
	Losing      Harm = "losing"      // retention may trim a backlog
	Stuck       Harm = "stuck"       // a backlog does not move
	Unprotected Harm = "unprotected" // the replica is behind, or gets nothing
	Behind      Harm = "behind"      // a backlog moves, but is old
	Refused     Harm = "refused"     // some publishes have been refused lately
	Strained    Harm = "strained"    // the disk cannot keep up, or get its space back
	Paused      Harm = "paused"      // messages wait because someone has asked for that
	Dead        Harm = "dead"        // dead letters wait for a decision, and are safe meanwhile
	Retrying    Harm = "retrying"    // some messages fail, and hold up no others
	Gap         Harm = "gap"         // messages were trimmed in the past
)

var worstFirst = []Harm{Stopped, DiskFull, TopicFull, Losing, Stuck, Unprotected, Behind, Refused, Strained, Paused, Dead, Retrying, Gap, ""}

// Compare is negative if h is the worse.
func (h Harm) Compare(other Harm) int {
	return slices.Index(worstFirst, h) - slices.Index(worstFirst, other)
}

// Worse returns the worse of two.
func (h Harm) Worse(other Harm) Harm {
	if other.Compare(h) < 0 {
		return other
	}
	return h
}
