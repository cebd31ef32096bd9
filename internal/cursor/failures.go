package cursor

import (
	"iter"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
)

// Attempts is the record of a message's deliveries that did not end in an ack.
type Attempts struct {
	Count   int           // of those that have failed
	RetryAt time.Time     // by the wall clock; zero for at once
	Delay   time.Duration // how long before RetryAt it failed

	Snoozed bool          // the last delivery ended in a snooze
	Age     time.Duration // how long before it failed the first delivery was; kept only under Retry.MaxElapsed
	// BatchLimit is the largest batch that the message may be in, since a larger one has failed. It is 0 for any.
	BatchLimit int
}

// IsZero reports whether there is nothing to record.
func (a Attempts) IsZero() bool { return a.Count == 0 && !a.Snoozed && a.BatchLimit == 0 }

// Failures holds the Attempts of a subscription's messages that have failed or snoozed, and are not yet acked. The zero value is empty.
//
// There can be millions, so they are packed in pages, and no method but All and Field reads more than a few pages.
// Times are those of the wall clock, rounded up to a millisecond.
type Failures struct {
	lanes map[int]pages // those that have any
	len   int
}

// pages are those of one lane, in order. None is empty.
type pages []*page

// search returns the index of the first page that ends at or after seq.
func (ps pages) search(seq uint64) int {
	if len(ps) == 0 || seq > ps[len(ps)-1].last {
		return len(ps)
	}
	return sort.Search(len(ps), func(i int) bool { return ps[i].last >= seq })
}

// Len returns the number of messages that have failed or snoozed.
func (f *Failures) Len() int { return f.len }

// All yields every message that has failed. Its time grows with their number, so it is not for use under the lock.
func (f *Failures) All() iter.Seq2[Pos, Attempts] {
	return func(yield func(Pos, Attempts) bool) {
		for lane := range f.lanes {
			for found := range f.from(Pos{Lane: lane}) {
				if !yield(Pos{lane, found.seq}, found.attempts()) {
					return
				}
			}
		}
	}
}

// Get returns a message's attempts, which are zero if it has not failed.
func (f *Failures) Get(pos Pos) Attempts {
	if f.len == 0 {
		return Attempts{}
	}
	for found := range f.from(pos) {
		if found.seq == pos.Seq {
			return found.attempts()
		}
		break
	}
	return Attempts{}
}

// Next returns the first sequence of a lane, from a position on, that has failed, or 0.
func (f *Failures) Next(pos Pos) uint64 {
	for found := range f.from(pos) {
		return found.seq
	}
	return 0
}

// from yields the failures of a lane, from a position on.
func (f *Failures) from(pos Pos) iter.Seq[failure] {
	return func(yield func(failure) bool) {
		ps := f.lanes[pos.Lane]
		for _, p := range ps[ps.search(pos.Seq):] {
			r := p.reader()
			r.skipBelow(pos.Seq)
			for r.next() {
				if !yield(p.mended(r.failure)) {
					return
				}
			}
		}
	}
}

// Set replaces a message's attempts. Zero attempts forget them.
func (f *Failures) Set(pos Pos, attempts Attempts) {
	if attempts.IsZero() {
		f.Forget(pos.Lane, pos.Seq, pos.Seq)
		return
	}
	failed := failureOf(pos.Seq, attempts)
	ps := f.lanes[pos.Lane]
	if len(ps) == 0 {
		f.len++
		f.setPages(pos.Lane, pages{new(page).pack([]failure{failed})})
		return
	}
	i := min(ps.search(pos.Seq), len(ps)-1)
	f.len -= ps[i].len
	ps[i].set(failed)
	f.len += ps[i].len
	if ps[i].len > failuresPerPage {
		f.setPages(pos.Lane, ps.split(i))
	}
}

// split makes two pages of one. Messages mostly fail in order, so the last page is left nearly full.
func (ps pages) split(i int) pages {
	var room [failuresPerPage + 1]failure
	list := ps[i].unpack(room[:0])
	kept := len(list) / 2
	if i == len(ps)-1 {
		kept = len(list) - len(list)/16
	}
	ps[i].pack(list[:kept])
	return slices.Insert(ps, i+1, new(page).pack(list[kept:]))
}

func (f *Failures) setPages(lane int, ps pages) {
	switch {
	case f.len == 0:
		f.lanes = nil
	case len(ps) == 0:
		delete(f.lanes, lane)
	case f.lanes == nil:
		f.lanes = map[int]pages{lane: ps}
	default:
		f.lanes[lane] = ps
	}
}

// Forget drops the attempts of a lane's messages from one sequence to another, inclusive.
func (f *Failures) Forget(lane int, from, to uint64) {
	if f.len == 0 {
		return
	}
	ps := f.lanes[lane]
	first := ps.search(from)
	if first == len(ps) {
		return
	}
	last := first
	if from == to {
		f.len -= ps[first].len
		ps[first].set(failure{seq: from})
		f.len += ps[first].len
	} else {
		last = min(ps.search(to), len(ps)-1)
		f.forgetInPage(ps[first], from, to)
		f.forgetInPage(ps[last], from, to)
		for i := first + 1; i < last; i++ {
			f.len -= ps[i].len
			ps[i].len = 0
		}
	}
	if ps[first].len > 0 {
		first++
	}
	if ps[last].len > 0 {
		last--
	}
	if first <= last {
		f.setPages(lane, slices.Delete(ps, first, last+1))
	}
}

func (f *Failures) forgetInPage(p *page, from, to uint64) {
	var room [failuresPerPage]failure
	kept := slices.DeleteFunc(p.unpack(room[:0]), func(old failure) bool { return from <= old.seq && old.seq <= to })
	f.len -= p.len - len(kept)
	if len(kept) == 0 {
		*p = page{}
	} else if len(kept) < p.len {
		p.pack(kept)
	}
}

// ForgetLane drops the attempts of all of a lane's messages.
func (f *Failures) ForgetLane(lane int) { f.Forget(lane, 0, record.MaxSeq) }

func (f *Failures) pages() iter.Seq[*page] {
	return func(yield func(*page) bool) {
		for _, ps := range f.lanes {
			for _, p := range ps {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// LastDue returns a time by which every retry is due, given that nothing failed after failedBy. It is zero if there is none.
func (f *Failures) LastDue(failedBy time.Time) time.Time {
	last, bound := time.Time{}.UnixMilli(), failedBy.UnixMilli()
	for p := range f.pages() {
		last = max(last, p.dueBound(bound))
	}
	return time.UnixMilli(last).UTC()
}

// Snoozes counts the messages that have snoozed, and returns a time by which they are all due, as LastDue does.
func (f *Failures) Snoozes(failedBy time.Time) (count int, lastDue time.Time) {
	last, bound := time.Time{}.UnixMilli(), failedBy.UnixMilli()
	for p := range f.pages() {
		if p.snoozes > 0 {
			count += p.snoozes
			last = max(last, p.dueBound(bound))
		}
	}
	return count, time.UnixMilli(last).UTC()
}

// FailedAfter reports whether the stored times say that an attempt failed after t.
func (f *Failures) FailedAfter(t time.Time) bool {
	bound := t.UnixMilli()
	for p := range f.pages() {
		if p.lastFailed > bound {
			return true
		}
	}
	return false
}

// Backdate starts at t the wait of each retry that is stored as having failed later.
func (f *Failures) Backdate(t time.Time) {
	bound := t.UnixMilli()
	for p := range f.pages() {
		if p.lastFailed > bound {
			p.failedBy, p.lastFailed, p.lastDue = bound, bound, p.dueBound(bound)
		}
	}
}

// Shift moves every stored time.
func (f *Failures) Shift(by time.Duration) {
	shift := ceilMilliseconds(by)
	for p := range f.pages() {
		p.origin += shift
		p.lastDue += shift
		p.lastFailed += shift
		if p.failedBy != 0 {
			p.failedBy += shift
		}
	}
}

// Field codes f as one field of another structure, which is repeated for each page.
func (f *Failures) Field(c *codec.Codec, tag codec.Tag) {
	type storedPage struct {
		lane int
		page *page
	}
	var stored []storedPage
	size := 0
	for _, lane := range slices.Sorted(maps.Keys(f.lanes)) {
		for _, p := range f.lanes[lane] {
			stored = append(stored, storedPage{lane, p})
			size += len(p.packed) + storedPageOverhead
		}
	}
	c.Buf = slices.Grow(c.Buf, size) // at once, since growing step by step would leave several copies to collect
	codec.List(c, tag, &stored, func(s *storedPage, c *codec.Codec) {
		if c.Reading() {
			s.page = new(page)
		}
		codec.Int(c, 1, &s.lane)
		s.page.fields(c)
		if c.Reading() {
			c.Require(f.appendPage(s.lane, s.page))
		}
	})
}

// storedPageOverhead is about what a page takes in a snapshot beyond its packed failures.
const storedPageOverhead = 20

// appendPage adds a stored page, and reports false if it does not follow the lane's last.
func (f *Failures) appendPage(lane int, p *page) bool {
	ps := f.lanes[lane]
	first := p.reader()
	if !first.next() || ps.search(first.seq) < len(ps) {
		return false
	}
	f.len += p.len
	f.setPages(lane, append(ps, p))
	return true
}
