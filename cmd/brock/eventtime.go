package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/msgfile"
)

// isFarAhead reports whether a message would, on a compacted topic, beat the ordinary writes of its key for a long time.
func isFarAhead(m brock.Message) bool {
	return m.Key != "" && m.EventTime.After(time.Now().Add(limit.EventTimeLead))
}

// farAheadText is the warning about such a message.
func farAheadText(m brock.Message) string {
	return fmt.Sprintf("the event time %s is far in the future, so key %.80q will ignore writes and deletes until then", timeText(m.EventTime), m.Key)
}

// timeText spells a time for a person, in any year.
func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// checkEventTime looks at a single message that is about to be published. On a compacted
// topic it warns of a time far in the future, and refuses a tombstone that could not delete its key.
func checkEventTime(ctx context.Context, s *session, to target, m brock.Message) error {
	if m.Schedule != nil {
		return nil // What its key holds today says nothing of the time at which it will be published.
	}
	if to.mqType != statestore || m.Payload != nil && !isFarAhead(m) {
		return nil
	}
	t, err := s.Prospect(ctx, to.topic)
	if err != nil || !t.Config.Compaction {
		return err
	}
	if m.Payload == nil && t.Published > 0 {
		if err := checkDeletes(ctx, s, t.Name, m); err != nil {
			return err
		}
	}
	if isFarAhead(m) {
		note("warning: %s", farAheadText(m))
	}
	return nil
}

func checkDeletes(ctx context.Context, s *session, topic string, tombstone brock.Message) error {
	view := api.View{Cut: 1}
	winner, found, err := winnerOf(tombstone.Key, s.ReadKey(ctx, topic, tombstone.Key, view))
	if errors.Is(err, brock.ErrInvalid) {
		// A service with an older brock cannot pick out one key.
		winner, found, err = winnerOf(tombstone.Key, s.Read(ctx, topic, api.Position{}, true, view))
	}
	if err != nil || !found || winner.Tombstone {
		return err
	}
	isAhead := winner.EventTime.At.After(time.Now())
	wins := countsAt(winner)
	switch {
	case isAhead && wins.After(tombstone.EventTime):
		return fmt.Errorf("key %.80q would stay: message %s has the event time %s, and a later event time wins; nothing was published. "+
			"--event-time %s would remove the key, which then ignores earlier writes until compaction forgets the tombstone",
			tombstone.Key, idText(winner.ID, false), timeText(wins), msgfile.FormatTime(wins))
	case !tombstone.EventTime.IsZero() && wins.After(tombstone.EventTime):
		// A late tombstone is an ordinary event when a history is replayed, so it is stored.
		note("warning: key %.80q stays, because message %s counts at %s and a later event time wins; leave out --event-time to remove the key",
			tombstone.Key, idText(winner.ID, false), timeText(wins))
	}
	return nil
}

// winnerOf returns the message that gives a key its value.
func winnerOf(key string, records iter.Seq2[api.Record, error]) (winner api.Record, found bool, _ error) {
	for r, err := range records {
		if err != nil {
			return winner, false, err
		}
		if string(r.Key) == key && (!found || !countsAt(r).Before(countsAt(winner))) {
			winner, found = r, true
		}
	}
	return winner, found, nil
}

func countsAt(r api.Record) time.Time {
	if r.EventTime.IsZero() {
		return r.PublishTime
	}
	return r.EventTime.At
}
