// Package backup copies and checks a store while it is in use. Package archive has the format of a backup.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// maxReported is how many damaged ranges Verify names.
const maxReported = 50

// Write writes the store as of one commit.
func Write(ctx context.Context, db *commit.DB, w io.Writer) error {
	if w == nil {
		return fault.New(fault.ErrInvalid, "the writer is nil")
	}
	return WithImage(ctx, db, func(ctx context.Context, image archive.Image, chunks archive.Source) error {
		return archive.Backup(ctx, w, image, chunks, db.Dir().Keys)
	})
}

// Verify reads from disk all that a reopen and a full read would, and names the damage that it finds.
func Verify(ctx context.Context, db *commit.DB) error {
	verifyFiles := checkpointAndVerify
	if db.ReadOnly() {
		verifyFiles = verifyUnwritten
	}
	damage, err := verifyFiles(ctx, db)
	if err != nil {
		return err
	}
	err = WithImage(ctx, db, func(ctx context.Context, image archive.Image, chunks archive.Source) error {
		lost, err := findLost(ctx, image.State, chunks)
		damage = append(damage, lost...)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(damage...)
}

// checkpointAndVerify returns the damage to all but the chunks.
func checkpointAndVerify(ctx context.Context, db *commit.DB) (damage []error, err error) {
	// After a checkpoint, nothing that matters is only in the journal or in memory.
	if err := db.View(ctx, func(tx *commit.Tx) error { return tx.Checkpoint(ctx) }); err != nil {
		return nil, err
	}
	err = db.InStore(ctx, func(s *store.Store) error {
		damage = append(damage, db.Dir().Verify(), s.Verify(state.New().Load))
		return nil // an error here would stop all writing
	})
	return damage, err
}

// verifyUnwritten is checkpointAndVerify for a read-only store.
func verifyUnwritten(ctx context.Context, db *commit.DB) ([]error, error) {
	damage, err := db.VerifyUnwritten(ctx)
	return []error{damage}, err
}

// findLost reads every chunk, and returns an error for each of the first ranges that cannot be read.
func findLost(ctx context.Context, s *state.State, chunks archive.Source) (lost []error, err error) {
	unreported := 0
	meter := progress.Start(ctx, s.Size())
	err = archive.Walk(ctx, s, chunks, meter, func(stretch archive.Stretch) error {
		switch {
		case stretch.Lost == nil:
		case len(lost) < maxReported:
			lost = append(lost, stretch.Lost)
		default:
			unreported++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	meter.Finish()
	if unreported > 0 {
		lost = append(lost, fmt.Errorf("and %d more ranges", unreported))
	}
	return lost, nil
}

// WithImage calls f on the store as of one commit.
func WithImage(ctx context.Context, db *commit.DB, f func(ctx context.Context, image archive.Image, chunks archive.Source) error) error {
	image, err := db.Image(ctx)
	if err != nil {
		return err
	}
	defer image.Close()

	// Any error from a Source counts as damage, so another reason to stop has to travel in the context.
	walking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	contents := archive.Image{State: image.State, Position: image.Position, Features: image.Features}
	err = f(walking, contents, func(stream, seq uint64) (record.Chunk, error) {
		chunk, err := image.Chunk(stream, seq)
		if errors.Is(err, commit.ErrUnreadable) {
			stop(err)
		}
		return chunk, err
	})
	if cause := context.Cause(walking); errors.Is(cause, commit.ErrUnreadable) {
		return cause
	}
	return err
}
