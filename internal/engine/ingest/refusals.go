package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brock/brock/internal/fault"
)

// A Refusal counts the publishes that were refused for one reason. The root package documents the fields.
type Refusal struct {
	Reason    string
	Count     int64
	Last      error
	LastAt    time.Time
	LastTopic string
}

type reason struct {
	name     string
	sentinel error
}

// reasons ends with the one for all other errors, which come from a store that is closed, read-only or has failed.
var reasons = [...]reason{
	{"disk_full", fault.ErrDiskFull},
	{"backlog_full", fault.ErrBacklogFull},
	{"too_large", fault.ErrTooLarge},
	{"schema", fault.ErrSchema},
	{"busy", fault.ErrBusy},
	{"invalid", fault.ErrInvalid},
	{"not_found", fault.ErrNotFound},
	{"corrupt", fault.ErrCorrupt},
	{"stopped", nil},
}

// refusals has a lock of its own, since most publishes are refused before they take the store's.
type refusals struct {
	mu       sync.Mutex
	byReason [len(reasons)]Refusal
}

// note counts the result of a publish if that is a refusal, and returns it.
func (r *refusals) note(topic string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	i := slices.IndexFunc(reasons[:], func(why reason) bool { return why.sentinel == nil || errors.Is(err, why.sentinel) })
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal := &r.byReason[i]
	refusal.Count++
	refusal.Last = err
	refusal.LastTopic = topic
	refusal.LastAt = time.Now().UTC()
	return err
}

// Refusals returns one for each reason, always in the same order.
func (in *Intake) Refusals() []Refusal {
	in.refusals.mu.Lock()
	defer in.refusals.mu.Unlock()
	all := slices.Clone(in.refusals.byReason[:])
	for i := range all {
		all[i].Reason = reasons[i].name
	}
	return all
}
