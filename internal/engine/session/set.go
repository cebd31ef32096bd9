package session

import (
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/state"
)

// A Set holds the sessions of one store. Subscriptions are created and deleted through it.
type Set struct {
	intake   *ingest.Intake
	keeper   *keys.Keeper
	opened   time.Time
	sessions map[*state.Subscription]*Session
}

// NewSet returns the Set for a store that was opened at that time.
func NewSet(intake *ingest.Intake, keeper *keys.Keeper, opened time.Time) *Set {
	return &Set{intake, keeper, opened, map[*state.Subscription]*Session{}}
}

func (set *Set) newSession(sub *state.Subscription, since time.Time) *Session {
	return &Session{
		sub:        sub,
		intake:     set.intake,
		keeper:     set.keeper,
		activity:   activity{activeAt: since, idleAt: since},
		failure:    lastFailure{Failure: sub.LastFailure},
		retryTimes: newRetryTimes(since),
		handedOut:  handedOut{},
	}
}

// Of returns a subscription's session.
func (set *Set) Of(tx *commit.Tx, sub *state.Subscription) *Session {
	if s := set.sessions[sub]; s != nil {
		return s
	}
	s := set.newSession(sub, set.opened)
	// A caller that has let go of the lock may ask about a deleted one, which nothing would remove again.
	if tx.State().Ledger(sub.ID) != nil {
		set.sessions[sub] = s
	}
	return s
}

// Create makes a subscription that does not exist yet.
func (set *Set) Create(tx *commit.Tx, t *state.Topic, name string, cfg state.SubscriptionConfig) *Session {
	writeFor(tx, &cfg, &state.Subscribe{ID: tx.State().LastID + 1, Topic: t.ID, Name: name, Config: cfg})
	sub := t.Subscriptions[name]
	set.sessions[sub] = set.newSession(sub, time.Now())
	return set.sessions[sub]
}

// Delete deletes a subscription that has no consumer.
func (set *Set) Delete(tx *commit.Tx, sub *state.Subscription) {
	writeFor(tx, &sub.Config, &state.Unsubscribe{Sub: sub.ID})
	delete(set.sessions, sub)
}

// ForgetTopic drops the sessions of a topic that is about to be deleted.
func (set *Set) ForgetTopic(_ *commit.Tx, t *state.Topic) {
	for _, sub := range t.Subscriptions {
		delete(set.sessions, sub)
	}
}
