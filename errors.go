package brock

import "github.com/brock/brock/internal/fault"

// Match these with [errors.Is]. Each error's text names the topic, field or
// limit at fault. A refused call has stored nothing.
var (
	// ErrClosed means that the Log, or the handle that was used, has been closed.
	ErrClosed = fault.ErrClosed
	// ErrLocked means that the directory is already open, in this process or another. The text names the holder.
	// From a read-only Log, it means that a writer has changed the store since Open.
	ErrLocked = fault.ErrLocked
	// ErrNotFound means that a topic or subscription does not exist, or has been deleted.
	// From Open, it means that the store does not exist.
	ErrNotFound = fault.ErrNotFound
	// ErrInvalid means that a name, config field or argument makes no sense, or
	// that the directory holds something other than a store this version can read.
	ErrInvalid = fault.ErrInvalid
	// ErrTooLarge means that a key, message or batch is past its limit.
	ErrTooLarge = fault.ErrTooLarge
	// ErrBusy means that someone else is attached or holds the name.
	ErrBusy = fault.ErrBusy
	// ErrBacklogFull means that a topic is at the cap that its [Retention] sets. The text says how to recover.
	ErrBacklogFull = fault.ErrBacklogFull
	// ErrDiskFull means that free space is too low to take in new messages. Consuming,
	// acking, reaping and deleting go on, and publishing resumes once there is space.
	ErrDiskFull = fault.ErrDiskFull
	// ErrSchema means that a schema is not valid or not compatible, or that a payload does not fit its schema.
	ErrSchema = fault.ErrSchema
	// ErrCorrupt means that stored data is damaged or missing.
	ErrCorrupt = fault.ErrCorrupt
	// ErrKey means that a store or backup is encrypted and none of the keys opens it, or that a store which is not was given keys.
	ErrKey = fault.ErrKey
	// ErrReadOnly means that the call would change a Log that was opened with [Options.ReadOnly].
	ErrReadOnly = fault.ErrReadOnly
)
