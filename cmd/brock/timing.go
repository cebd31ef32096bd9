package main

import (
	"errors"
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // A cron's zone must load where the system has no zone files, as in a minimal container.

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/recur"
)

// timing holds the flags that make "topic publish" schedule its messages.
type timing struct {
	at         time.Time
	in         time.Duration
	cron, name string
}

func (t *timing) flags(cmd *cobra.Command) {
	flags := cmd.Flags()
	timeFlag(cmd, &t.at, "at", "publish at this `time`, which is UTC unless it has a zone; with --cron, not before it")
	flags.Func("in", "publish after this `duration`, such as 90s or 7d; with --cron, not before then", func(text string) (err error) {
		t.in, err = parseWait(text)
		return err
	})
	flags.StringVar(&t.cron, "cron", "", "publish at each turn of this `spec`: five fields, @daily or \"@every 90s\"; UTC unless it starts with CRON_TZ=Europe/Berlin")
	flags.StringVar(&t.name, "schedule-name", "", "the schedule's `name` in its topic; using a name again replaces its message")
	completeWith(cmd, "cron", "@hourly", "@daily", "@weekly", "@monthly", "@yearly")
}

// schedule returns nil if the flags ask for none.
func (t *timing) schedule(cmd *cobra.Command) (*brock.Schedule, error) {
	given := cmd.Flags().Changed
	hasTime := given("at") || given("in") || given("cron")
	switch {
	case given("at") && given("in"):
		return nil, errors.New("give --at or --in, not both")
	case given("cron") && t.name == "":
		return nil, errors.New("--cron needs a --schedule-name, by which it can be replaced or deleted")
	case !hasTime && t.name != "":
		return nil, errors.New("--schedule-name needs --at, --in or --cron")
	case !hasTime:
		return nil, nil
	}
	schedule := &brock.Schedule{At: t.at, Cron: t.cron, Name: t.name}
	if given("in") {
		schedule.At = time.Now().Add(t.in).UTC()
	}
	if schedule.At.Unix() < 0 {
		schedule.At = time.Time{} // Any past time is due now, and JSON cannot spell the earliest years.
	}
	return schedule, checkSchedule(schedule)
}

// latestDue is the last time that a store can schedule for, since it counts nanoseconds from 1970.
var latestDue = time.Unix(0, math.MaxInt64-1)

// checkSchedule refuses what the store would, so that a mistake creates no store and is told in terms of the flags.
func checkSchedule(s *brock.Schedule) error {
	if s.At.After(latestDue) {
		return fmt.Errorf("%s is too far ahead; --at and --in reach up to %s", dueText(s.At), dueText(latestDue))
	}
	if s.Cron == "" {
		return nil
	}
	rule, err := recur.Parse(s.Cron)
	if err != nil {
		return fmt.Errorf("--cron is %.80q: %w", s.Cron, err)
	}
	if first := rule.First(s.At, time.Now()); first.IsZero() || first.After(latestDue) {
		return fmt.Errorf("--cron is %.80q, which never fires", s.Cron)
	}
	return nil
}

// A due says when the messages that a command has scheduled will be published.
type due struct {
	Name api.Text `json:"name,omitempty"`
	Cron api.Text `json:"cron,omitempty"`
	// Next is zero for a cron whose turn the store did not tell.
	Next time.Time `json:"next,omitzero"`
}

func dueOf(b api.Booking) *due { return &due{Name: b.Name, Cron: b.Cron, Next: b.Next} }

// String completes a sentence that says that messages were scheduled.
func (d *due) String() string {
	var text string
	if d.Name != "" {
		text = fmt.Sprintf("as %.80q ", d.Name)
	}
	switch {
	case d.Cron != "" && d.Next.IsZero():
		return text + fmt.Sprintf("for each turn of %.80q", d.Cron)
	case d.Cron != "":
		return text + fmt.Sprintf("for each turn of %.80q, next at %s", d.Cron, dueText(d.Next))
	case d.Next.After(time.Now()):
		return text + "for " + dueText(d.Next)
	}
	return text + "for now, since that time has come"
}

// noteScheduled tells a user what could be a surprise about the messages that now wait in the topic named holder.
func (s *session) noteScheduled(to target, holder string) {
	if s.app.json {
		return
	}
	if to.mqType != statestore {
		note(`what is scheduled for a broker waits in its egress queue; see "brock schedule list --topic %s"`, holder)
	}
	if s.local != nil {
		note(`a scheduled message is published only while a service or "brock serve" has the store open`)
	}
}
