package ingest

import (
	"cmp"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/recur"
	"github.com/brock/brock/internal/state"
)

// latestDue is the last time that fits the nanoseconds in which due times are stored.
var latestDue = time.Unix(0, record.Never-1).UTC()

// A Schedule says when a message is to enter the log. The root package documents the fields.
type Schedule struct {
	At   time.Time
	Cron string
	Name string
}

// A plan is the schedule of one of a batch's messages, checked and worked out.
type plan struct {
	message       int // in batch.messages
	name          string
	key           keyset.Key // of the name
	notBefore     int64      // for a cron
	state.Booking            // the number is set when it is written
}

// A planner makes the plans of one batch.
type planner struct {
	now time.Time // zero until it is needed

	// These are of the last cron, since parsing a zone reads a file.
	spec string
	rule recur.Rule
}

// plan checks the schedule of the message with that index in its call.
func (p *planner) plan(index int, s *Schedule) (plan, error) {
	if p.now.IsZero() {
		p.now = time.Now()
	}
	switch {
	case len(s.Name) > limit.FieldBytes:
		return plan{}, errFieldTooLong(index, "Schedule.Name", s.Name)
	case s.At.After(latestDue):
		return plan{}, fault.New(fault.ErrInvalid, "Schedule.At of message %d is %v; the limit is %v", index, s.At, latestDue)
	}
	result := plan{name: s.Name}
	if s.Name != "" {
		result.key = keyset.KeyOf([]byte(s.Name))
	}
	if s.At.Unix() > 0 {
		result.Due = s.At.UnixNano()
	}
	if s.Cron == "" {
		result.Due = cmp.Or(result.Due, p.now.UnixNano())
		return result, nil
	}
	first, err := p.firstTurn(index, s)
	result.notBefore = result.Due
	result.Due = first.UnixNano()
	result.Spec = state.SpecOf([]byte(s.Cron))
	return result, err
}

func (p *planner) firstTurn(index int, s *Schedule) (time.Time, error) {
	if s.Cron != p.spec {
		rule, err := recur.Parse(s.Cron)
		if err != nil {
			return time.Time{}, fault.New(fault.ErrInvalid, "Schedule.Cron of message %d is %.80q: %w", index, s.Cron, err)
		}
		p.spec, p.rule = s.Cron, rule
	}
	first := p.rule.First(s.At, p.now)
	switch {
	case !isTurn(first):
		return time.Time{}, fault.New(fault.ErrInvalid, "Schedule.Cron of message %d is %q, which never fires", index, s.Cron)
	case s.Name == "":
		return time.Time{}, fault.New(fault.ErrInvalid, "Schedule.Name of message %d is empty; a Cron needs one, or each start of the service would add another", index)
	}
	return first, nil
}

// isTurn reports whether a rule has given a time that can be stored.
func isTurn(t time.Time) bool { return !t.IsZero() && !t.After(latestDue) }
