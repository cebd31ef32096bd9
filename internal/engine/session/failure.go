package session

import (
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// storeFailureEvery keeps a flood of failures from writing its causes, which may be far longer than its messages.
const storeFailureEvery = time.Second

// lastFailure is the newest failed attempt. The state's copy may be behind it.
type lastFailure struct {
	state.Failure
	storedAt time.Time
}

// NoteFailure follows an attempt that has failed or snoozed.
func (s *Session) NoteFailure(tx *commit.Tx, message record.ID, f attempt.Failure, now time.Time) {
	s.activity.activeAt = now
	if f.Advice.Snooze {
		return
	}
	s.failure.Failure = state.Failure{Cause: f.Cause, At: now.UTC(), Message: message}
	if now.Sub(s.failure.storedAt) >= storeFailureEvery {
		s.StoreFailure(tx)
	}
}

// LastFailure returns the newest failed attempt, which may be from before Open. It is zero if there has been none.
func (s *Session) LastFailure(*commit.Tx) state.Failure { return s.failure.Failure }

// StoreFailure brings the state's copy up to date.
func (s *Session) StoreFailure(tx *commit.Tx) {
	if s.failure.Failure != s.sub.LastFailure && !tx.Closed() {
		s.failure.storedAt = time.Now()
		s.Write(tx, &state.RememberFailure{Sub: s.sub.ID, Failure: s.failure.Failure})
	}
}
