package upkeep

import (
	"context"
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// reportEvery is how many bytes are read between two reports of progress.
const reportEvery = 4 * record.ChunkSize

// A sieve is the compaction of one partition. It can work without the lock, since
// nothing else replaces survivors, and the reaper stays at or below the old horizon.
type sieve struct {
	reader     *reader.Reader
	ledger     *state.Ledger
	policy     compact.Policy
	passed     uint64 // how far every reader had come at the start
	inputBytes int64

	old, next state.Survivors
	output    *commit.StreamWriter // nil if there is nothing to do
}

// run finds the winners in one pass, and copies them in a second. It leaves the result in next.
func (s *sieve) run(ctx context.Context, meter *progress.Meter) (scanned int64, err error) {
	if s.output == nil {
		return 0, nil
	}
	var contest compact.Contest
	var unreported int64
	err = s.scan().Each(ctx, func(r record.Record, head record.Head) error {
		contest.Enter(r, head)
		scanned++
		unreported += int64(len(r.Body))
		if unreported >= reportEvery {
			meter.Add(unreported)
			unreported = 0
		}
		return nil
	})
	if err != nil {
		return 0, err
	}

	if err := s.copyWinners(ctx, &contest); err != nil {
		return 0, err
	}
	meter.Add(unreported + s.inputBytes)

	s.next.Totals = s.output.Totals()
	if s.next.Records == 0 {
		s.next.Stream = 0
		return scanned, nil
	}
	return scanned, s.output.Finish(ctx, s.next.Horizon)
}

func (s *sieve) scan() *reader.Scanner {
	return s.reader.Scan(reader.Place{Ledger: s.ledger, Seq: 1, Compacted: true}, s.next.Horizon)
}

func (s *sieve) copyWinners(ctx context.Context, contest *compact.Contest) error {
	winners := contest.Winners()
	now := time.Now()
	scanner := s.scan()
	scanner.Seek(winners.Next(1))
	return scanner.Each(ctx, func(r record.Record, head record.Head) error {
		won := winners.Has(r, head)
		scanner.Seek(winners.Next(scanner.Position())) // so that chunks with no winner are not read
		switch {
		case !won:
			return nil
		case head.Tombstone() && s.policy.Forgets(r, s.passed, now):
			s.next.Forgotten = r.Seq
			return nil
		}
		return s.output.Add(ctx, r, head)
	})
}
