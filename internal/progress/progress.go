// Package progress carries a progress callback in a context.
package progress

import "context"

type key struct{}

// With returns a context whose long operations call report.
func With(ctx context.Context, report func(done, total int64)) context.Context {
	return context.WithValue(ctx, key{}, report)
}

// A Meter counts one operation's work.
type Meter struct {
	report      func(done, total int64)
	done, total int64
}

// Start returns a meter for about total bytes of work, or 0 if that is not known.
func Start(ctx context.Context, total int64) *Meter {
	report, _ := ctx.Value(key{}).(func(done, total int64))
	return &Meter{report: report, total: total}
}

// Add reports more work done.
func (m *Meter) Add(n int64) {
	m.done += n
	if m.total > 0 {
		m.total = max(m.total, m.done)
	}
	if m.report != nil {
		m.report(m.done, m.total)
	}
}

// Finish reports that all is done.
func (m *Meter) Finish() {
	m.done = max(m.done, m.total)
	m.total = m.done
	m.Add(0)
}

// Muted returns a context that reports nothing, for a step of a job that has a Meter of its own.
func Muted(ctx context.Context) context.Context { return With(ctx, nil) }
