package api

import (
	"time"

	"github.com/brock/brock"
)

// Schedule is [brock.Schedule].
type Schedule struct {
	At   time.Time `json:"at,omitzero"`
	Cron Text      `json:"cron,omitempty"`
	Name Text      `json:"name,omitempty"`
}

// ScheduleOf returns the wire form, which is nil if s is.
func ScheduleOf(s *brock.Schedule) *Schedule {
	if s == nil {
		return nil
	}
	return &Schedule{At: s.At, Cron: Text(s.Cron), Name: Text(s.Name)}
}

// Brock undoes ScheduleOf.
func (s *Schedule) Brock() *brock.Schedule {
	if s == nil {
		return nil
	}
	return &brock.Schedule{At: s.At, Cron: string(s.Cron), Name: string(s.Name)}
}

// A Booking tells of a message that Publish has scheduled.
type Booking struct {
	// Index is the message's place in its batch.
	Index int  `json:"index"`
	Name  Text `json:"name,omitempty"`
	Cron  Text `json:"cron,omitempty"`
	// Next is when it is due. It is zero where that is not known: for a message with a dedup key,
	// which may have been a duplicate, and for a cron whose turn comes after very many others.
	Next time.Time `json:"next,omitzero"`
}

// ScheduledMessage is [brock.ScheduledMessage]. Size, JSON, Cut and CutJSON are as in [Record].
type ScheduledMessage struct {
	Message
	Next    time.Time `json:"next"`
	Size    int       `json:"size"`
	JSON    string    `json:"json,omitempty"`
	Cut     bool      `json:"cut,omitempty"`
	CutJSON bool      `json:"cutJson,omitempty"`
}

// ScheduleNames is the body of Unschedule.
type ScheduleNames struct {
	Names []Text `json:"names"`
}
