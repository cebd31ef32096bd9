package session

import (
	"log/slog"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

// warnings is what has been logged about a subscription, so that each thing is said once.
type warnings struct {
	idleWorkers, rate, pause bool
	stall                    time.Time // when the wait began that has been called a stall
	loss                     time.Time // the same, for the warning that messages are about to go
}

// warnOfIdleWorkers is for a consumer that has more workers than its mode can keep busy.
func (s *Session) warnOfIdleWorkers(tx *commit.Tx, cfg state.SubscriptionConfig) {
	partitions := len(s.sub.Topic.Partitions)
	if s.warned.idleWorkers || !cfg.Mode.Ordered() || cfg.Workers <= partitions {
		return
	}
	s.warned.idleWorkers = true
	tx.Note(slog.LevelWarn, "brock: some workers will never run, as this mode handles one message of a partition at a time; "+
		"use Mode KeyShared to keep the order of each key, or Shared for no order",
		"topic", s.sub.Topic.Name, "subscription", s.sub.Name, "workers", cfg.Workers, "partitions", partitions)
}

// remindOfPause is for a consumer that would otherwise seem to hang, because of a pause from before Open.
func (s *Session) remindOfPause(tx *commit.Tx) {
	if s.sub.Paused && !s.warned.pause {
		s.warned.pause = true
		tx.Note(slog.LevelInfo, "brock: a subscription is still paused, so it delivers nothing until it is resumed", "topic", s.sub.Topic.Name, "subscription", s.sub.Name)
	}
}

// WarnOfStall says that the subscription has stalled, once for each wait.
func (s *Session) WarnOfStall(tx *commit.Tx, since time.Time, rules retain.Rules) {
	if s.warned.stall.Equal(since) {
		return
	}
	s.warned.stall = since
	tx.Note(slog.LevelWarn, "brock: a subscription has stalled, so the retention backstops now apply to it; consume, pause or delete it",
		"topic", s.sub.Topic.Name, "subscription", s.sub.Name, "backlog", s.sub.Backlog(), "maxBacklog", rules.MaxBacklog, "maxAge", rules.MaxAge)
}

// WarnOfLoss says that the named backstop is about to trim a stalled subscription, once for each wait.
func (s *Session) WarnOfLoss(tx *commit.Tx, since time.Time, backstop string) {
	if s.WarnedOfLoss(tx, since) {
		return
	}
	s.warned.loss = since
	tx.Note(slog.LevelWarn, "brock: a stalled subscription is about to lose its oldest messages; consume or pause it, or raise the backstop",
		"topic", s.sub.Topic.Name, "subscription", s.sub.Name, "backlog", s.sub.Backlog(), "backstop", backstop)
}

// WarnedOfLoss reports whether WarnOfLoss has been called for the wait that began at that time.
func (s *Session) WarnedOfLoss(_ *commit.Tx, since time.Time) bool { return s.warned.loss.Equal(since) }

// reportGap warns, once, of the messages that were trimmed before the subscription had acked them.
func (s *Session) reportGap(tx *commit.Tx) {
	gap := s.sub.UnreportedGap
	if gap <= 0 {
		return
	}
	tx.Note(slog.LevelWarn, "brock: a subscription resumes after a gap: messages were trimmed before it acked them",
		"topic", s.sub.Topic.Name, "subscription", s.sub.Name, "gap", gap)
	s.Write(tx, &state.Count{Sub: s.sub.ID, ReportedGap: gap})
}
