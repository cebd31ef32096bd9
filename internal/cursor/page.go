package cursor

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
)

// A failure is one message's Attempts, with times in milliseconds.
type failure struct {
	seq          uint64
	start, delay int64 // of its wait
	tally
}

// A tally is what a message's attempts add up to. The zero value stands for no failure.
type tally struct {
	count      int
	snoozed    bool
	age        int64
	batchLimit int
}

func (t tally) isZero() bool { return t == tally{} }

// appendTally packs most tallies as their count. A negative number says that the other fields follow.
func appendTally(packed []byte, t tally) []byte {
	if t == (tally{count: t.count}) {
		return binary.AppendVarint(packed, int64(t.count))
	}
	limitAndSnooze := uint64(t.batchLimit) << 1
	if t.snoozed {
		limitAndSnooze |= 1
	}
	packed = binary.AppendVarint(packed, ^int64(t.count))
	packed = binary.AppendUvarint(packed, limitAndSnooze)
	return binary.AppendUvarint(packed, uint64(t.age))
}

// tallyAt undoes appendTally.
func tallyAt(packed []byte, at int) (t tally, end int) {
	v, at := uvarintAt(packed, at)
	count := signed(v)
	if count >= 0 {
		return tally{count: int(count)}, at
	}
	limitAndSnooze, at := uvarintAt(packed, at)
	age, at := uvarintAt(packed, at)
	return tally{count: int(^count), snoozed: limitAndSnooze&1 != 0, age: int64(age), batchLimit: int(limitAndSnooze >> 1)}, at
}

// failureOf rounds up, so that a retry is never early.
func failureOf(seq uint64, a Attempts) failure {
	delay := max(ceilMilliseconds(a.Delay), 0)
	due := a.RetryAt.Add(time.Millisecond - 1).UnixMilli()
	t := tally{count: max(a.Count, 0), snoozed: a.Snoozed, age: max(a.Age.Milliseconds(), 0), batchLimit: max(a.BatchLimit, 0)}
	return failure{seq: seq, start: due - delay, delay: delay, tally: t}
}

func ceilMilliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

func (f failure) attempts() Attempts {
	return Attempts{
		Count: f.count, RetryAt: time.UnixMilli(f.due()).UTC(), Delay: durationOf(f.delay),
		Snoozed: f.snoozed, Age: durationOf(f.age), BatchLimit: f.batchLimit,
	}
}

func durationOf(milliseconds int64) time.Duration {
	return time.Duration(min(milliseconds, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

func (f failure) due() int64 { return f.start + f.delay }

// A packed failure starts with one byte. Its flags say what differs from the failure before, and
// a varint follows for each difference. The rest of the byte is the gap between their sequences, if that fits.
const (
	newTally = 1 << iota
	newStart
	newDelay
	gapShift = iota
	gapLimit = 1 << (8 - gapShift)
)

func appendFailure(packed []byte, before, f failure) []byte {
	header := len(packed)
	if gap := f.seq - before.seq; 0 < gap && gap < gapLimit {
		packed = append(packed, byte(gap<<gapShift))
	} else {
		packed = binary.AppendUvarint(append(packed, 0), gap)
	}
	if f.tally != before.tally {
		packed[header] |= newTally
		packed = appendTally(packed, f.tally)
	}
	if f.start != before.start {
		packed[header] |= newStart
		packed = binary.AppendVarint(packed, f.start-before.start)
	}
	if f.delay != before.delay {
		packed[header] |= newDelay
		packed = binary.AppendVarint(packed, f.delay-before.delay)
	}
	return packed
}

// A pageReader steps through packed failures.
type pageReader struct {
	failure
	packed []byte
	end    int // of the current failure in packed
}

// next moves to the next failure, and reports false if there is none.
func (r *pageReader) next() bool { return r.nextBefore(math.MaxUint64) }

// skipBelow moves to the last failure whose sequence is below seq, if there is one.
func (r *pageReader) skipBelow(seq uint64) {
	for r.nextBefore(seq) {
		continue
	}
}

// nextBefore is next, but stays where it is unless the next sequence is below limit.
func (r *pageReader) nextBefore(limit uint64) bool {
	packed, at := r.packed, r.end
	if at >= len(packed) {
		return false
	}
	header := packed[at]
	at++
	gap := uint64(header >> gapShift)
	if gap == 0 {
		gap, at = uvarintAt(packed, at)
	}
	if r.seq+gap >= limit {
		return false
	}
	r.seq += gap
	var v uint64
	if header&newTally != 0 {
		r.tally, at = tallyAt(packed, at)
	}
	if header&newStart != 0 {
		v, at = uvarintAt(packed, at)
		r.start += signed(v)
	}
	if header&newDelay != 0 {
		v, at = uvarintAt(packed, at)
		r.delay += signed(v)
	}
	r.end = at
	return true
}

// uvarintAt is binary.Uvarint without the checks, since every change to a page reads half of it. A varint that is cut short ends past packed.
func uvarintAt(packed []byte, at int) (v uint64, end int) {
	for shift := uint(0); at < len(packed); shift += 7 {
		b := packed[at]
		at++
		v |= uint64(b&0x7f) << (shift % 64)
		if b < 0x80 {
			return v, at
		}
	}
	return v, len(packed) + 1
}

func signed(zigzag uint64) int64 { return int64(zigzag>>1) ^ -int64(zigzag&1) }

// failuresPerPage weighs the time to find a failure against the memory that each page takes besides its failures.
const failuresPerPage = 128

// A page holds failures of one lane, in the order of their sequences. Messages that failed together take a byte each.
type page struct {
	packed []byte
	origin int64 // the time from which the first start counts, so that moving it moves them all
	// failedBy, unless it is 0, is a time that no failure in packed can be later than. Any that is reads as of then.
	failedBy int64

	// These follow from the rest. The times are upper bounds, and lastDue is exact unless failedBy is set.
	len, snoozes                     int
	last                             uint64
	lastDue, lastFailed, longestWait int64
}

func (p *page) reader() pageReader {
	return pageReader{failure: failure{start: p.origin}, packed: p.packed}
}

// mended applies failedBy to a failure as it was packed.
func (p *page) mended(f failure) failure {
	if p.failedBy != 0 && f.start > p.failedBy {
		f.start = p.failedBy
	}
	return f
}

// unpack appends the page's failures to list.
func (p *page) unpack(list []failure) []failure {
	for r := p.reader(); r.next(); {
		list = append(list, p.mended(r.failure))
	}
	return list
}

// pack makes p hold the list, which is not empty.
func (p *page) pack(list []failure) *page {
	var room [8 * failuresPerPage]byte
	packed := room[:0]
	before := failure{start: list[0].start}
	*p = page{origin: before.start}
	for _, f := range list {
		packed = appendFailure(packed, before, f)
		before = f
		p.include(f)
	}
	p.packed = append([]byte(nil), packed...)
	return p
}

// include adds a failure to the page's summary.
func (p *page) include(f failure) {
	if p.len == 0 {
		p.last, p.lastDue, p.lastFailed, p.longestWait = 0, math.MinInt64, math.MinInt64, 0
	}
	p.len++
	if f.snoozed {
		p.snoozes++
	}
	p.last = max(p.last, f.seq)
	p.lastDue = max(p.lastDue, f.due())
	p.lastFailed = max(p.lastFailed, f.start)
	p.longestWait = max(p.longestWait, f.delay)
}

// summarize works out the summary again, and reports whether the packed failures are well formed.
func (p *page) summarize() (ok bool) {
	p.len, p.snoozes, p.last = 0, 0, 0
	r := p.reader()
	for r.next() {
		if p.len > 0 && r.seq <= p.last || r.seq > record.MaxSeq {
			return false
		}
		p.include(p.mended(r.failure))
	}
	return r.end == len(p.packed)
}

// set replaces the failure with the same sequence, or adds f. If f has no tally, it only removes.
// Only that failure and the one after it are packed again.
func (p *page) set(f failure) {
	if p.failedBy != 0 {
		p.pack(p.unpack(nil))
	}
	r := p.reader()
	r.skipBelow(f.seq)
	before, start := r.failure, r.end
	more := r.next()
	old, replaces := r.failure, more && r.seq == f.seq
	if !replaces && f.isZero() {
		return
	}
	if replaces {
		more = r.next()
	}

	var room [16 * binary.MaxVarintLen64]byte
	patch := room[:0]
	if !f.isZero() {
		patch = appendFailure(patch, before, f)
		before = f
	}
	if more {
		patch = appendFailure(patch, before, r.failure)
	}
	p.packed = slices.Replace(p.packed, start, r.end, patch...)

	// Only the loss of the failure that set a bound can lower that bound, and not if the next one sets it too.
	lowersDue := old.due() == p.lastDue && (!more || r.due() != p.lastDue)
	if replaces && (lowersDue || !more) {
		p.summarize()
		return
	}
	if replaces {
		p.len--
	}
	if replaces && old.snoozed {
		p.snoozes--
	}
	if !f.isZero() {
		p.include(f)
	}
}

// dueBound returns a time by which all the page's retries are due, if none of them failed after failedBy.
func (p *page) dueBound(failedBy int64) int64 { return min(p.lastDue, failedBy+p.longestWait) }

func (p *page) fields(c *codec.Codec) {
	codec.Int(c, 2, &p.origin)
	codec.Int(c, 3, &p.failedBy)
	packed := p.packed
	c.Bytes(4, &packed)
	if c.Reading() {
		p.packed = append([]byte(nil), packed...)
		c.Require(p.summarize() && p.len > 0)
	}
}
