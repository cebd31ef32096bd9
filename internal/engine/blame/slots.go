package blame

import "sync"

// slots are those of one worker: one for each stretch of messages in its most scattered batch so far. Its methods are called without the engine's lock.
type slots struct {
	file  *file // nil if nothing is to be recorded
	first *Slot

	mu     sync.Mutex // guards the rest, since a drain clears the slots of a running handler
	others []*Slot
	used   int // how many of the others hold an entry
}

func (s *slots) take(n int) []*Slot {
	if s.file != nil {
		return s.file.take(n)
	}
	blank := make([]*Slot, n)
	for i := range blank {
		blank[i] = new(Slot)
	}
	return blank
}

func (s *slots) writeOthers(entries []entry) {
	var more []*Slot
	// Only the worker adds slots, so it may count them without the mutex. Taking them may call the logger.
	if lacking := len(entries) - len(s.others); lacking > 0 {
		more = s.take(lacking)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.others = append(s.others, more...)
	s.used = len(entries)
	for i := range entries {
		s.others[i].write(&entries[i])
	}
}

func (s *slots) clear() {
	s.first.Clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.others[:s.used] {
		slot.Clear()
	}
	s.used = 0
}

func (s *slots) free() {
	s.first.Free()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.others {
		slot.Free()
	}
}
