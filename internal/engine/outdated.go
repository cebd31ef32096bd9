package engine

import (
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/state"
)

// outdated reports whether SkipOutdated passes over the message of a lease that
// is about to be taken. If not, the message becomes its key's mark.
func (s *subscription) outdated(l *cursor.Lease) bool {
	head, err := l.Record.Head()
	if err != nil || len(head.Key) == 0 {
		return false
	}
	version := compact.VersionOf(l.Record, head)
	if s.HandedOut.Outdate(head.Key, version) || s.Marks.Outdate(head.Key, version) {
		return true
	}
	l.Key, l.Version = string(head.Key), version
	s.HandedOut.Raise(l.Key, version)
	return false
}

// storeMark makes the mark of a lease that is being acked last.
func (s *subscription) storeMark(l *cursor.Lease) {
	s.e.writeFor(&s.Config, &state.Mark{Sub: s.ID, Key: l.Key, Version: l.Version})
	if s.HandedOut[l.Key] == l.Version {
		delete(s.HandedOut, l.Key)
	}
}
