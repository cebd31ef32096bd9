package brock

import (
	"context"
	"io"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/engine/backup"
	"github.com/brock/brock/internal/progress"
)

// Verify reads the whole store from disk and checks it, while the Log goes on
// working. It returns nil, or [ErrCorrupt] naming the damaged files and ranges of messages.
func (l *Log) Verify(ctx context.Context) error { return backup.Verify(ctx, l.engine.DB) }

// Backup streams the store as of one commit to w, with its configs, schemas,
// cursors and attempts, while the Log goes on working. No disk space is given
// back until it returns.
//
// It returns [ErrCorrupt] if a message cannot be read. What an unfinished backup has
// written, [Restore] refuses. It does not sync or close w.
// The backup of an encrypted store is encrypted with the current key.
func (l *Log) Backup(ctx context.Context, w io.Writer) error {
	return backup.Write(ctx, l.engine.DB, w)
}

// Restore makes a store in dir from a backup, which must be all that r holds.
//
// It returns [ErrInvalid] if dir is neither missing nor empty, and [ErrCorrupt] if
// the backup is damaged or cut short. After any error, dir is as it was.
//
// The restored store goes on from the sequences of its backup. So new messages get
// IDs that the original store may have given to others after the backup.
func Restore(ctx context.Context, r io.Reader, dir string) error {
	return Options{}.Restore(ctx, r, dir)
}

// Restore is [Restore] with the options' Keys, and uses nothing else of them. The new store is
// encrypted with the current key, even if the backup is not. It returns [ErrKey] if no key opens the backup.
func (opts Options) Restore(ctx context.Context, r io.Reader, dir string) error {
	keys, err := opts.Keys.internal()
	if err != nil {
		return err
	}
	return archive.Restore(ctx, r, dir, keys)
}

// SalvageReport says what [Salvage] could not copy. If it is empty, nothing was lost.
type SalvageReport struct {
	Lost []LostRange
	// Problems describes, for a person, the losses that are no known range of messages.
	Problems []string
}

// LostRange is the messages of a partition from one sequence to another, inclusive.
// In a compacted topic, only the survivors among them were still there.
type LostRange struct {
	Topic     string
	Partition int
	// Subscription is set if these were its redriven messages, which From and To then count in the order of redriving.
	Subscription string
	From, To     uint64
}

// Salvage copies all that is readable of the store in from into a new one in to,
// and lists the rest. It works where [Open] fails, and changes nothing in from.
//
// Messages keep their IDs, and readers pass over the lost ones. It returns [ErrLocked]
// if from is open, and treats to as [Restore] treats its dir.
func Salvage(ctx context.Context, from, to string) (SalvageReport, error) {
	return Options{}.Salvage(ctx, from, to)
}

// Salvage is [Salvage] with the options' Keys, which it uses as [Options.Restore] does.
func (opts Options) Salvage(ctx context.Context, from, to string) (SalvageReport, error) {
	keys, err := opts.Keys.internal()
	if err != nil {
		return SalvageReport{}, err
	}
	report, err := archive.Salvage(ctx, from, to, keys)
	return SalvageReport{convert(report.Lost, func(l archive.Loss) LostRange { return LostRange(l) }), report.Problems}, err
}

// Progress is how far a long operation has come, in bytes. Total is an estimate
// until the last report, in which it equals Done.
type Progress struct{ Done, Total int64 }

// WithProgress returns a context that makes [Log.Verify], [Log.Backup], [Restore],
// [Salvage], [Log.Scrub] and [Topic.Compact] call report as they go, on the caller's goroutine.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	if report == nil {
		return ctx
	}
	return progress.With(ctx, func(done, total int64) { report(Progress{done, total}) })
}
