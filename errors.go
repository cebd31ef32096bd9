package brock

import "github.com/brock/brock/internal/fault"

// Match these with [errors.Is]. Each error's text names the topic, field or
// limit at fault. A call that returns one of them has stored nothing.
var (
	// ErrClosed means that the Log, or the handle that was used, has been closed.
	ErrClosed = fault.Closed
	// ErrLocked means that the directory is already open, in this process or another.
	ErrLocked = fault.Locked
	// ErrNotFound means that a topic or subscription does not exist, or has been deleted.
	ErrNotFound = fault.NotFound
	// ErrInvalid means that a name, config field or argument makes no sense, or
	// that the directory holds something other than a store this version can read.
	ErrInvalid = fault.Invalid
	// ErrTooLarge means that a key, message or batch is past its limit.
	ErrTooLarge = fault.TooLarge
	// ErrBusy means that someone else is attached or holds the name.
	ErrBusy = fault.Busy
	// ErrCorrupt means that stored data is damaged or missing.
	ErrCorrupt = fault.Corrupt
)
