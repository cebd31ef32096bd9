package store

// A reclaim leaves dead values wherever moving their neighbours is not worth it. An erasure leaves none:
//
//  1. It finishes the deleting.
//  2. It fills up the value log that is being written, since Badger never rewrites that one.
//  3. It merges until the tables have forgotten every dead value. A rewrite would copy one that they still refer to.
//  4. It rewrites each finished log that has anything but live values, and waits until Badger has removed it.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const (
	// erasingMerges bounds the merges of one erasure. Two are usual, since Badger hears late that a read has ended.
	erasingMerges = 20
	// removalPoll is how often an erasure looks whether the last reader of a rewritten log has let it go.
	removalPoll = 10 * time.Millisecond
)

// An Erasure removes from Badger's files all that was dead at its first step. No reclaim may run between its steps.
type Erasure struct {
	// Obstacle is why it has ended unfinished, though the store may go on.
	Obstacle error
	// Checked and Total count the bytes of the value logs to go through. They are known from step 4 on.
	Checked, Total int64

	next    func(*Store) error // nil once it has ended
	horizon uint64             // what a version up to this one has replaced or deleted must go
	logs    []uint64           // those that may hold such values
	merges  int
}

// NewErasure returns one that has taken no step.
func NewErasure() *Erasure {
	e := new(Erasure)
	e.next = e.finishDeleting
	return e
}

// Step takes one step, and reports whether there is more to do. The step may start a task, so wait for Idle before the next.
func (e *Erasure) Step(s *Store) (more bool, err error) {
	running, err := s.pollTask()
	if running || err != nil {
		return running, err
	}
	if e.next != nil {
		err = e.next(s)
	}
	return e.next != nil, err
}

func (e *Erasure) giveUp(cause error) error {
	e.Obstacle, e.next = cause, nil
	return nil
}

func (e *Erasure) finishDeleting(s *Store) (err error) {
	if len(s.upkeep.garbage) > 0 {
		if err := s.makeRoomToMerge(); err != nil {
			return err
		}
		return s.DeleteSoon(nil)
	}
	e.logs, err = valueLogs(s.path)
	if err != nil {
		return e.giveUp(err)
	}
	e.next = e.fillLog
	return nil
}

func (e *Erasure) fillLog(s *Store) error {
	now, err := valueLogs(s.path)
	if err != nil {
		return e.giveUp(err)
	}
	if slices.Max(now) > slices.Max(e.logs) {
		e.horizon = s.db.MaxVersion()
		e.next = e.merge
		return nil
	}
	// Padding that stops short would only use up the last of the space.
	if err := s.dir.Space.Check(valueLogSize + 2*maxTxnBytes + s.headroom()); err != nil {
		return err
	}
	if err := disk.AwaitDescriptors(s.path, spareDescriptors); err != nil {
		return e.giveUp(err)
	}
	return s.padValueLog()
}

func (e *Erasure) merge(s *Store) error {
	if e.merges == erasingMerges {
		return e.giveUp(errors.Join(fault.New(fault.ErrBusy, "%d merges have left deleted values in Badger's tables", e.merges), s.Postponed()))
	}
	e.merges++
	e.next = e.checkTables
	return s.dropDeleted()
}

// checkTables runs as a task, since it reads every key.
func (e *Erasure) checkTables(s *Store) error {
	var linger bool
	finish := func(err error) error {
		e.next = e.measureLogs
		if linger {
			e.next = e.merge
		}
		return err
	}
	s.start(&task{finish: finish, keysLeft: keysPerMemtable}, func() (err error) {
		linger, err = hasVersionReplacedBy(s.db.View, e.horizon)
		return err
	})
	return nil
}

// hasVersionReplacedBy reports whether the tables keep a version that was dead as of another.
func hasVersionReplacedBy(view viewer, horizon uint64) (found bool, err error) {
	err = visitDeadVersions(view, func(_ *badger.Item, successor uint64) bool {
		found = successor <= horizon
		return !found
	})
	return found, err
}

func (e *Erasure) measureLogs(s *Store) error {
	for _, log := range e.logs {
		e.Total += disk.FileUsage(valueLogPath(s.path, log))
	}
	e.next = e.cleanLog
	return nil
}

func (e *Erasure) cleanLog(s *Store) error {
	if len(e.logs) == 0 {
		e.next = e.awaitRemoval
		return nil
	}
	log := e.logs[0]
	e.logs = e.logs[1:]
	e.Checked += disk.FileUsage(valueLogPath(s.path, log))
	if slices.Contains(s.upkeep.rewritten, log) {
		return nil
	}
	contents, err := disk.ReadFile(valueLogPath(s.path, log))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return e.giveUp(err)
	}
	var live int64
	var clean bool
	err = s.guard(func() (err error) {
		live, clean, err = s.inspectLog(contents)
		return err
	})
	if err != nil || clean {
		return err
	}
	return e.rewrite(s, log, contents, live)
}

// inspectLog returns the size of a log's live values, and whether it has nothing else that a user could have written.
func (s *Store) inspectLog(log []byte) (live int64, clean bool, err error) {
	clean = true
	end := min(logHeaderSize, len(log))
	for e := range logEntries(log) {
		end = e.offset + len(e.value) + trailerSize + sumSize
		version, err := s.versionOf(e.key)
		if err != nil {
			return 0, false, err
		}
		isLive := version == e.version
		if isLive {
			live += int64(len(e.value))
		}
		// An entry that a crash left uncommitted can have the version of the live one.
		if isLive && clean {
			current, err := s.get(e.key)
			isLive = err == nil && bytes.Equal(current, e.value)
		}
		isHarmless := e.key.kind == kindRoot || e.key.kind == kindVoid || e.key.kind == kindScratch
		clean = clean && !e.afterDamage && (isLive || isHarmless)
	}
	return live, clean && len(bytes.Trim(log[end:], "\x00")) == 0, nil
}

func (e *Erasure) rewrite(s *Store, log uint64, contents []byte, live int64) error {
	if err := s.dir.Space.Need(live + s.headroom()); err != nil {
		return err
	}
	counts, err := s.readWaste()
	if err := errors.Join(err, s.checkLogsCanClose(), disk.AwaitDescriptors(s.path, spareDescriptors)); err != nil {
		return e.giveUp(err)
	}
	// Badger cannot be given another count, so a log that has none takes the place of the first for now.
	marked := slices.Clone(counts)
	if len(marked) > 0 && !slices.ContainsFunc(marked, func(count wasteCount) bool { return count.log == log }) {
		marked[0] = wasteCount{log: log}
	}
	if err := s.markForRewrite(marked, log); err != nil {
		return e.giveUp(err)
	}
	refusal, err := s.rewriteMarked(log, contents)
	if err != nil {
		return err
	}
	for i := range counts {
		if counts[i].log == log && refusal == nil {
			counts[i].bytes = 0
		}
	}
	if err := errors.Join(refusal, s.writeWaste(counts)); err != nil {
		return e.giveUp(fmt.Errorf("rewriting %s: %w", valueLogPath(s.path, log), err))
	}
	return nil
}

func (e *Erasure) awaitRemoval(s *Store) error {
	s.forgetRemovedLogs()
	if len(s.upkeep.rewritten) > 0 {
		s.start(&task{finish: func(err error) error { return err }, keysLeft: keysPerMemtable}, func() error {
			time.Sleep(removalPoll)
			return nil
		})
		return nil
	}
	e.next = nil
	s.measure()
	// Otherwise a power cut could bring the logs back.
	if err := disk.SyncDir(s.path); err != nil {
		return e.giveUp(err)
	}
	return nil
}
