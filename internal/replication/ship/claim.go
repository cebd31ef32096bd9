package ship

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/replication/objects"
)

// claimTries allows for an upload of the store's last process that is still on its way.
const claimTries = 3

// claim starts a generation at the end of the replica, if the store has a right to that.
func claim(ctx context.Context, db *commit.DB, u *uploader) (c *chain, err error) {
	for range claimTries {
		c = &chain{uploader: u, heldAt: time.Now()}
		survey, err := u.Survey(ctx)
		if err != nil {
			return nil, err
		}
		if err := c.follow(ctx, db, survey); err != nil {
			return nil, err
		}
		if err := c.checkRight(ctx, db.Dir(), survey); err != nil {
			return nil, err
		}
		if err := c.enrol(ctx); err != nil {
			return nil, err
		}
		if err := db.Dir().BeginTenure(c.header.Writer, survey.Last.Writer); err != nil {
			return nil, err
		}
		if err := c.encode(ctx, db, nil); err != nil {
			return nil, err
		}
		if err := c.createNext(ctx); !errors.Is(err, ErrFenced) {
			return c, err
		}
	}
	return nil, c.fenced()
}

// follow prepares the segment that would come after those in a survey.
func (c *chain) follow(ctx context.Context, db *commit.DB, survey objects.Survey) error {
	c.last.Store(survey.Head)
	c.header = objects.Segment{Replica: survey.Last.Replica, Store: db.Dir().Witness.Store, Writer: datadir.RandomID(), Snapshot: survey.Last.Snapshot}
	if survey.Head == 0 {
		c.header.Replica = datadir.RandomID()
	}
	err := c.prepareStart(ctx, db)
	c.claimedAt = c.header.Position
	return err
}

// checkRight lets a store write to a replica only if that cannot hide a commit which a Sync has confirmed.
func (c *chain) checkRight(ctx context.Context, dir *datadir.Dir, survey objects.Survey) error {
	last, target := survey.Last, c.uploader.Target
	if survey.Head == 0 {
		return nil
	}
	if last.Store == c.header.Store {
		isOwn, err := dir.HasCommitted(last.Writer, last.Position)
		if err != nil || isOwn {
			return err
		}
		return fault.New(ErrFenced, "%s has commits that %s lacks, so that must be an old copy of the store; restore from the replica instead", target, dir.Path)
	}
	origin, err := dir.Origin()
	if err != nil || origin == (datadir.Origin{Replica: last.Replica, Segment: survey.Head}) {
		return err
	}
	_, err = c.uploader.Header(ctx, objects.StoreName(c.header.Store))
	switch {
	case err != nil && !errors.Is(err, fault.ErrCorrupt):
		return err
	case err == nil:
		return c.fenced()
	case origin.Replica == last.Replica:
		return fault.New(ErrFenced, "another writer has added to %s since %s was restored from it; stop that writer, and restore again", target, dir.Path)
	}
	return fault.New(fault.ErrInvalid, "%s holds another store than %s; restore from it, or choose an empty target", target, dir.Path)
}

// enrol notes that the store has written to the replica. It does so twice, to see that the target refuses the second.
func (c *chain) enrol(ctx context.Context) error {
	name := objects.StoreName(c.header.Store)
	data := c.uploader.encoder.Append(nil, name, objects.Header{}, nil)
	for range 2 {
		err := c.uploader.createOnce(ctx, name, data)
		if errors.Is(err, fs.ErrExist) {
			c.uploader.enrolment = name
			return nil
		}
		if err != nil {
			return err
		}
	}
	return fault.New(fault.ErrInvalid, "%s overwrites an object when it is told to create one only if absent, so it could not keep out a second writer", c.uploader.Target)
}
