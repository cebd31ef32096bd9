package store

// A value log gives its space back when its live values are written again, and it is removed.
//
// A rewrite runs between two checkpoints, and never beside one. Badger's rewrite reads the memtable
// without a lock, and when one of two writers cannot create a memtable, the other ends the process.

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const (
	// A log is rewritten when this share of it is dead.
	logWasteShare = 0.5
	// The worst log is also rewritten while this share of all logs is dead. A lower one would have each byte copied very often.
	storeWasteShare = 0.15
	// urgentWasteShare is enough when space is short.
	urgentWasteShare = 0.01

	// chosenMark is added to a log's count of waste, because Badger only ever rewrites the log whose count is highest.
	chosenMark = 1 << 60
)

// A wastefulLog is a finished value log, and how many of its bytes are dead.
type wastefulLog struct {
	id          uint64
	size, waste int64
}

func (l wastefulLog) share() float64 { return float64(l.waste) / float64(max(l.size, 1)) }

// rewriteOne rewrites a value log, if one is worth it, and reports whether it did.
func (s *Store) rewriteOne() (rewritten bool, err error) {
	log, contents, err := s.prepareRewrite()
	s.upkeep.postponed.note(choreRewrite, err)
	if errors.Is(err, fault.ErrDiskFull) {
		return false, err
	}
	if err != nil || log == 0 {
		return false, nil // nothing has been written, so the Log can go on
	}
	refusal, err := s.rewriteMarked(log, contents)
	if refusal != nil {
		s.upkeep.postponed.note(choreRewrite, refusal)
	}
	return refusal == nil && err == nil, err
}

// prepareRewrite chooses and marks a log, makes sure that there is room to rewrite it, and returns its contents. It returns 0 if none is worth it.
func (s *Store) prepareRewrite() (id uint64, contents []byte, err error) {
	if err := s.checkLogsCanClose(); err != nil {
		return 0, nil, err
	}
	counts, err := s.readWaste()
	if err != nil {
		return 0, nil, err
	}
	logs, err := s.finishedLogs(counts)
	if err != nil {
		return 0, nil, err
	}
	log, found := chooseToRewrite(logs, s.spaceIsShort())
	if !found {
		return 0, nil, nil
	}
	if err := s.dir.Space.Need(log.size - log.waste + s.headroom()); err != nil {
		return 0, nil, err
	}
	if err := disk.AwaitDescriptors(s.path, spareDescriptors); err != nil {
		return 0, nil, err
	}
	contents, err = disk.ReadFile(valueLogPath(s.path, log.id))
	if err != nil {
		return 0, nil, err
	}
	return log.id, contents, s.markForRewrite(counts, log.id)
}

// markForRewrite stores the counts, of which one must be the log's, so that Badger will choose that.
func (s *Store) markForRewrite(counts []wasteCount, log uint64) error {
	for i := range counts {
		counts[i].bytes = counts[i].believable()
		if counts[i].log == log {
			counts[i].bytes += chosenMark
		}
	}
	return s.writeWaste(counts)
}

// rewriteMarked rewrites the log that has the mark. A refusal by Badger leaves the store as it was.
func (s *Store) rewriteMarked(log uint64, contents []byte) (refusal, err error) {
	if err := s.rescue(contents); err != nil {
		return nil, err
	}
	err = s.guard(s.rewriteChosen)
	_, syncFailed := diagnose.SystemCause(err)
	if errors.Is(err, badger.ErrNoRewrite) && !syncFailed {
		return err, nil
	}
	s.upkeep.rewritten = append(s.upkeep.rewritten, log)
	s.forgetRemovedLogs()
	return nil, err
}

// forgetRemovedLogs leaves among the rewritten logs only those that a reader is still keeping.
func (s *Store) forgetRemovedLogs() {
	s.upkeep.rewritten = slices.DeleteFunc(s.upkeep.rewritten, func(log uint64) bool {
		_, err := os.Lstat(valueLogPath(s.path, log))
		return errors.Is(err, fs.ErrNotExist)
	})
}

// believable returns a count without the mark of a rewrite that was cut short, and within what a log can hold.
func (c wasteCount) believable() uint64 { return min(c.bytes&^chosenMark, 2*valueLogSize) }

// finishedLogs returns all but the log that is being written.
func (s *Store) finishedLogs(counts []wasteCount) (logs []wastefulLog, err error) {
	ids, err := valueLogs(s.path)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	waste := map[uint64]int64{}
	for _, count := range counts {
		waste[count.log] = int64(count.believable())
	}
	for _, id := range ids[:len(ids)-1] {
		info, err := os.Stat(valueLogPath(s.path, id))
		if errors.Is(err, fs.ErrNotExist) {
			continue // it has been rewritten, and its last reader has just let it go
		}
		if err != nil {
			return nil, err
		}
		logs = append(logs, wastefulLog{id: id, size: info.Size(), waste: min(waste[id], info.Size())})
	}
	return logs, nil
}

func chooseToRewrite(logs []wastefulLog, spaceIsShort bool) (worst wastefulLog, found bool) {
	var all wastefulLog
	for _, log := range logs {
		all.size += log.size
		all.waste += log.waste
		if log.share() > worst.share() {
			worst = log
		}
	}
	urgent := spaceIsShort && worst.share() >= urgentWasteShare
	return worst, urgent || worst.share() >= logWasteShare || all.share() >= storeWasteShare
}

// rescue writes again the live values that follow damage in a log. Badger's
// rewrite would stop at the damage, and then delete the log with them in it.
func (s *Store) rescue(log []byte) error {
	return s.write(StepRewrite, func(w *writer) {
		for e := range logEntries(log) {
			if e.afterDamage {
				w.setAgainIfLive(e, func() ([]byte, error) { return s.get(e.key) })
			}
		}
	})
}

// rewriteChosen has Badger rewrite the log that has the mark.
func (s *Store) rewriteChosen() error {
	txn := s.db.NewTransaction(false)
	// Badger removes no log while an iterator is open. So the old values stay until the new ones have been synced.
	keepsLog := txn.NewIterator(badger.IteratorOptions{})
	result := withSystemCause(s.path, s.db.RunValueLogGC(urgentWasteShare))
	if err := errors.Join(s.badgerError(nil), s.syncFiles()); err != nil {
		return errors.Join(result, err) // the iterator stays open, since the old log may have the only durable copies
	}
	keepsLog.Close()
	txn.Discard()
	return result
}

// versionOf returns 0 for a key that is not there.
func (s *Store) versionOf(k key) (uint64, error) {
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	item, err := txn.Get(k.bytes())
	if errors.Is(err, badger.ErrKeyNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return item.Version(), nil
}
