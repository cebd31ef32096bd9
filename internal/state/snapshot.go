package state

import (
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/format"
)

// Snapshot encodes the whole state, less non-durable subscriptions. Its time grows with the state.
//
// A snapshot is sections. Each comes after the sections that it refers to, and endSection comes last.
func (s *State) Snapshot() Piece {
	var w snapshotWriter
	if s.Default != (TopicConfig{}) {
		w.add(&defaultSection{Config: s.Default})
	}
	for name, cfg := range s.Namespaces {
		w.add(&namespaceSection{Name: name, Config: cfg})
	}
	for tenant := range s.Tenants {
		w.add(&tenantSection{Name: tenant})
	}
	for _, token := range s.Tokens {
		w.add(&tokenSection{Token: *token})
	}
	for _, t := range s.Topics {
		w.addTopic(t)
	}
	for id, set := range s.keys.byID {
		if !s.IsVolatile(id) {
			w.add(newKeySetSection(id, set))
		}
	}
	w.add(&endSection{LastID: s.LastID})
	return Piece{Format: format.Current, Snapshot: true, Data: w.Buf}
}

type snapshotWriter struct{ codec.Codec }

func (w *snapshotWriter) add(sec section) { w.AppendItem(sec.kind(), sec, 0) }

func (w *snapshotWriter) addTopic(t *Topic) {
	w.add((*topicSection)(t))
	if t.Timetable != nil {
		w.add(&timetableSection{Topic: t.ID, Timetable: t.Timetable})
	}
	for name, sender := range t.Senders {
		w.add(&senderSection{Topic: t.ID, Name: name, Sender: *sender})
	}
	for _, sub := range t.Subscriptions {
		if !sub.Config.NonDurable {
			w.add(&subscriptionSection{Topic: t.ID, Sub: sub})
		}
	}
}

// restore fills a new State from a snapshot of the current format.
func (s *State) restore(snapshot []byte) error {
	ended := false
	err := codec.ReadItems(snapshot, sectionKinds.blank, func(sec section) error {
		if ended {
			return codec.ErrMalformed
		}
		_, ended = sec.(*endSection)
		return s.Apply(sec)
	})
	if err != nil {
		return err
	}
	if !ended || !s.idsAreDistinct() {
		return codec.ErrMalformed
	}
	return nil
}

// idsAreDistinct reports whether no ID is in use twice, or will be given out again.
func (s *State) idsAreDistinct() bool {
	var ids []uint64
	for _, t := range s.Topics {
		ids = append(ids, t.ID)
		ledgers := slices.Concat(t.Partitions, t.Timetable.ledgers())
		for _, sub := range t.Subscriptions {
			ledgers = append(ledgers, &sub.Redriven)
		}
		for _, l := range ledgers {
			ids = append(ids, l.ID)
			if l.Survivors.Stream != 0 {
				ids = append(ids, l.Survivors.Stream)
			}
		}
	}
	for _, set := range s.keys.byID {
		for _, layer := range set.Layers {
			ids = append(ids, layer.Stream)
		}
	}
	if len(ids) == 0 {
		return true
	}
	slices.Sort(ids)
	inRange := ids[0] > 0 && ids[len(ids)-1] <= s.LastID
	return inRange && len(slices.Compact(ids)) == len(ids)
}
