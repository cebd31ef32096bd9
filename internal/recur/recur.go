// Package recur says when a recurring message has its turns.
//
// It parses with robfig/cron, but does the time zones itself, because that package
// drops a turn that daylight saving skips and doubles one that it repeats.
package recur

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	// shortestPeriod keeps one schedule from filling the store's commits.
	shortestPeriod = 10 * time.Millisecond
	longestPeriod  = 100 * 365 * 24 * time.Hour
	longestSpec    = 1 << 10
)

// A Rule is a parsed spec.
type Rule struct {
	period time.Duration // for @every

	// These are for any other spec. The calendar runs in UTC, on the readings of the zone's clocks.
	calendar cron.Schedule
	zone     *time.Location
}

// Parse parses a spec. Its error completes a sentence that names the field.
func Parse(spec string) (Rule, error) {
	if len(spec) > longestSpec {
		return Rule{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(spec), longestSpec)
	}
	zone, words, err := cutZone(strings.Fields(spec))
	if err != nil {
		return Rule{}, err
	}
	if len(words) > 0 && words[0] == "@every" {
		return parsePeriod(strings.Join(words[1:], " "))
	}
	fields := strings.Join(words, " ")
	if strings.Contains(fields, "=") {
		return Rule{}, errors.New("only CRON_TZ= may come before the fields, and only once")
	}
	calendar, err := cron.ParseStandard("CRON_TZ=UTC " + fields)
	return Rule{calendar: calendar, zone: zone}, err
}

func cutZone(words []string) (zone *time.Location, rest []string, err error) {
	if len(words) == 0 {
		return time.UTC, nil, nil
	}
	variable, name, found := strings.Cut(words[0], "=")
	switch {
	case !found || variable != "CRON_TZ" && variable != "TZ":
		return time.UTC, words, nil
	case name == "":
		return nil, nil, errors.New("it names no time zone after " + words[0])
	}
	zone, err = time.LoadLocation(name)
	return zone, words[1:], err
}

func parsePeriod(text string) (Rule, error) {
	period, err := time.ParseDuration(text)
	if err == nil && (period < shortestPeriod || period > longestPeriod) {
		err = fmt.Errorf("the period must be from %v to 100 years", shortestPeriod)
	}
	return Rule{period: period}, err
}

// First returns the first turn after now that is not before start, or zero if there is none.
func (r Rule) First(start, now time.Time) time.Time {
	switch {
	case !start.After(now):
		return r.Next(now, now)
	case r.period > 0:
		return start
	}
	return r.nextInCalendar(start.Add(-time.Nanosecond))
}

// Next returns the turn that follows the one that was due, leaving out those up to now. It is zero if there is none.
func (r Rule) Next(due, now time.Time) time.Time {
	if now.Before(due) {
		now = due
	}
	if r.period == 0 {
		return r.nextInCalendar(now)
	}
	// The turns keep their phase, so that lateness does not add up.
	missed := now.Sub(due).Truncate(r.period)
	return due.Add(missed).Add(r.period)
}

func (r Rule) nextInCalendar(after time.Time) time.Time {
	for reading := r.calendar.Next(r.readingAt(after)); !reading.IsZero(); reading = r.calendar.Next(reading) {
		if turn := r.firstTimeAt(reading); turn.After(after) {
			return turn
		}
	}
	return time.Time{}
}

// readingAt returns what the zone's clocks show at t, as a time in UTC.
func (r Rule) readingAt(t time.Time) time.Time { return t.UTC().Add(offsetOf(t.In(r.zone))) }

// firstTimeAt returns when the zone's clocks first show a reading, or jump past it.
func (r Rule) firstTimeAt(reading time.Time) time.Time {
	// Around a change of the clocks, Date may go by the offset before it or by the one after.
	t := time.Date(reading.Year(), reading.Month(), reading.Day(), reading.Hour(), reading.Minute(), 0, 0, r.zone)
	lastChange, nextChange := t.ZoneBounds()
	switch shown := r.readingAt(t); {
	case shown.After(reading):
		return lastChange
	case shown.Before(reading):
		return nextChange
	case lastChange.IsZero():
		return t
	}
	byOldOffset := reading.Add(-offsetOf(lastChange.Add(-time.Nanosecond)))
	if byOldOffset.Before(lastChange) {
		return byOldOffset
	}
	return t
}

func offsetOf(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
