package work

import "time"

const (
	// bundleWork is about how long a handler should take for a whole bundle, and maxBundle is the most messages that one has.
	bundleWork = 100 * time.Microsecond
	maxBundle  = 256
	// quickPace is the time for each message below which workers would only wait for each other at the lock.
	quickPace = 2 * time.Microsecond
	// longestSample keeps one pause of the process from passing for a slow handler for long.
	longestSample = time.Millisecond
	// memory is the number of samples in which the pace forgets about two thirds of its past.
	memory = 4
)

// A pace is how one worker's handler has been doing, which says how large a bundle is worth the bet.
type pace struct {
	perMessage time.Duration
	streak     int // messages in a row that have succeeded and emitted nothing, up to maxBundle
}

// note follows the handling of some messages.
func (p *pace) note(messages int, took time.Duration) {
	sample := min(took/time.Duration(messages), longestSample)
	p.perMessage += (sample - p.perMessage) / memory
	p.streak = min(p.streak+messages, maxBundle)
}

// breakStreak follows a message that needed more than an ack.
func (p *pace) breakStreak() { p.streak = 0 }

// bundleSize is no more than the streak, so that a handler which often fails or emits has little to give back.
func (p *pace) bundleSize() int { return min(p.streak, int(bundleWork/max(p.perMessage, 1))) }

// isQuick is false while the clock has not moved, since nothing is then known.
func (p *pace) isQuick() bool { return 0 < p.perMessage && p.perMessage < quickPace }
