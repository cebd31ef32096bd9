package attempt

import (
	"fmt"
	"runtime/debug"
	"time"
	"unicode/utf8"
)

const maxCauseBytes = 4 << 10

// Cause returns the text that is stored for a handler's error.
func Cause(err error) string {
	cause := fmt.Sprint(err) // survives an Error method that panics
	if end := maxCauseBytes; len(cause) > end {
		for end > maxCauseBytes-utf8.UTFMax && !utf8.RuneStart(cause[end]) {
			end--
		}
		cause = cause[:end]
	}
	return cause
}

// TimedOut returns the cause of an attempt that outlasted its ack timeout.
func TimedOut(timeout time.Duration) string {
	return fmt.Sprintf("ack timeout: not acked within %v", timeout)
}

// Panicked turns what a deferred function has recovered into an error with the stack.
func Panicked(recovered any) error { return fmt.Errorf("panic: %v\n\n%s", recovered, debug.Stack()) }
