package cursor

import (
	"iter"
	"slices"
	"sort"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
)

// Ranges is a set of sequences, which start at 1, kept as sorted runs.
//
// Most sets have a few runs. A stuck key can leave millions of holes among the acks, so all but
// the last runs are packed in blocks. A change then touches no more than two blocks.
type Ranges struct {
	blocks []*block
	tail   runs // those after the blocks; it is empty only if the set is
	count  uint64
}

// Through returns the set of 1 to seq.
func Through(seq uint64) Ranges {
	var r Ranges
	r.Add(1, seq)
	return r
}

// searchBlocks returns the index of the first block that ends at or after seq.
func (r *Ranges) searchBlocks(seq uint64) int {
	if len(r.blocks) == 0 || seq > r.blocks[len(r.blocks)-1].last {
		return len(r.blocks)
	}
	return sort.Search(len(r.blocks), func(i int) bool { return r.blocks[i].last >= seq })
}

// find returns the first run that ends at or after seq.
func (r *Ranges) find(seq uint64) (_ span, found bool) {
	if seq > r.Last() || r.count == 0 {
		return span{}, false
	}
	if i := r.searchBlocks(seq); i < len(r.blocks) {
		return r.blocks[i].find(seq), true
	}
	return r.tail[r.tail.search(seq)], true
}

// Add adds from to to, inclusive, and returns how many were new.
func (r *Ranges) Add(from, to uint64) uint64 {
	if from > to {
		return 0
	}
	added := span{from, to}
	fresh := added.len()
	// A consumer in order only ever makes the last run longer.
	if last := len(r.tail) - 1; last >= 0 && r.tail[last].to+1 == from {
		r.tail[last].to = to
	} else {
		fresh -= r.edit(added, adding)
	}
	r.count += fresh
	return fresh
}

// Remove removes from to to, inclusive.
func (r *Ranges) Remove(from, to uint64) {
	if from <= to {
		r.count -= r.edit(span{max(from, 1), to}, removing)
	}
}

type edit bool

const (
	adding   edit = true
	removing edit = false
)

func (e edit) apply(r runs, s span) (_ runs, had uint64) {
	if e == adding {
		return r.with(s)
	}
	return r.without(s)
}

// edit adds or removes a span, and returns how many of its sequences the set had before.
func (r *Ranges) edit(s span, e edit) (had uint64) {
	switch i := r.searchBlocks(s.from - 1); {
	case i == len(r.blocks):
		r.tail, had = e.apply(r.tail, s)
	case e == adding && s.len() == 1 && r.blocks[i].canAdd(s.from):
		if r.blocks[i].add(s.from) {
			had = 1
		}
	default:
		had = r.editFromBlock(i, s, e)
	}
	r.balanceTail()
	return had
}

// editFromBlock is edit for a span that starts in or before block i.
func (r *Ranges) editFromBlock(i int, s span, e edit) uint64 {
	var room [2*runsPerBlock + 3]span
	unpacked := r.blocks[i].unpack(room[:0])
	end := i + 1
	for end < len(r.blocks) && r.blocks[end].first.from-1 <= s.to {
		end++
	}
	// The span covers the blocks between the first and the last, so those need not be unpacked.
	var covered uint64
	if end-1 > i {
		for _, b := range r.blocks[i+1 : end-1] {
			covered += b.count
		}
		unpacked = r.blocks[end-1].unpack(unpacked)
	}

	var had uint64
	if reachesTail := r.tail[0].from-1 <= s.to; reachesTail {
		r.blocks = slices.Delete(r.blocks, i, end)
		r.tail, had = e.apply(slices.Insert(r.tail, 0, unpacked...), s)
		return covered + had
	}
	unpacked, had = e.apply(unpacked, s)
	r.repack(i, end, unpacked)
	return covered + had
}

// repack replaces the blocks from i up to end with as many as the runs need.
func (r *Ranges) repack(i, end int, unpacked runs) {
	for left := (len(unpacked) + runsPerBlock - 1) / runsPerBlock; left > 0; left-- {
		if i == end {
			r.blocks = slices.Insert(r.blocks, i, new(block))
			end++
		}
		share := len(unpacked) / left
		r.blocks[i].pack(unpacked[:share])
		unpacked = unpacked[share:]
		i++
	}
	r.blocks = slices.Delete(r.blocks, i, end)
}

// balanceTail keeps the tail short, and not empty while there are blocks.
func (r *Ranges) balanceTail() {
	for len(r.tail) > 2*runsPerBlock {
		r.blocks = append(r.blocks, new(block).pack(r.tail[:runsPerBlock]))
		r.tail = slices.Delete(r.tail, 0, runsPerBlock)
	}
	if last := len(r.blocks) - 1; len(r.tail) == 0 && last >= 0 {
		r.tail = r.blocks[last].unpack(r.tail)
		r.blocks = slices.Delete(r.blocks, last, last+1)
	}
	if len(r.blocks) == 0 {
		r.blocks = nil
	}
}

// Has reports whether seq is in the set.
func (r *Ranges) Has(seq uint64) bool { return r.NextMissing(seq) > seq }

// NextMissing returns the first sequence at or after seq that is not in the set.
func (r *Ranges) NextMissing(seq uint64) uint64 {
	if s, found := r.find(seq); found && s.from <= seq {
		return s.to + 1
	}
	return seq
}

// Next returns the first sequence at or after seq that is in the set, or 0.
func (r *Ranges) Next(seq uint64) uint64 {
	if s, found := r.find(seq); found {
		return max(seq, s.from)
	}
	return 0
}

// Floor returns the highest sequence up to which nothing is missing.
func (r *Ranges) Floor() uint64 { return r.NextMissing(1) - 1 }

// Last returns the highest sequence in the set, or 0.
func (r *Ranges) Last() uint64 {
	if len(r.tail) == 0 {
		return 0
	}
	return r.tail[len(r.tail)-1].to
}

// Len returns the number of sequences in the set.
func (r *Ranges) Len() uint64 { return r.count }

// Runs returns the number of runs in the set.
func (r *Ranges) Runs() int {
	count := len(r.tail)
	for _, b := range r.blocks {
		count += b.runs
	}
	return count
}

// Within yields the first and last sequence of each run, cut to from and to.
func (r *Ranges) Within(from, to uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		yieldAll := func(some runs) bool {
			for _, s := range some[some.search(from):] {
				if max(s.from, from) > to || !yield(max(s.from, from), min(s.to, to)) {
					return false
				}
			}
			return true
		}
		for _, b := range r.blocks[r.searchBlocks(from):] {
			var room [runsPerBlock + 1]span
			if !yieldAll(b.unpack(room[:0])) {
				return
			}
		}
		yieldAll(r.tail)
	}
}

// Count returns how many of from to to are in the set.
func (r *Ranges) Count(from, to uint64) uint64 {
	if from > to {
		return 0
	}
	return r.countThrough(to) - r.countThrough(max(from, 1)-1)
}

// countThrough returns how many of 1 to seq are in the set.
func (r *Ranges) countThrough(seq uint64) (n uint64) {
	counted := uint64(0)
	for _, b := range r.blocks[:r.searchBlocks(seq)] {
		n += b.count
		counted = b.last
	}
	for first, last := range r.Within(counted+1, seq) {
		n += last - first + 1
	}
	return n
}

// NthMissing returns the nth sequence after floor that is not in the set, or floor if n is 0.
func (r *Ranges) NthMissing(floor uint64, n int64) uint64 {
	if n == 0 {
		return floor
	}
	// Counted from the start of the set, whole blocks can be passed at once.
	seq := floor - r.countThrough(floor) + uint64(n)
	passed := uint64(0)
	for _, b := range r.blocks {
		if missing := b.last - b.count; missing >= seq {
			break
		}
		seq += b.count
		passed = b.last
	}
	for first, last := range r.Within(passed+1, record.MaxSeq) {
		if first > seq {
			break
		}
		seq += last - first + 1
	}
	return seq
}

// Clone returns a set that shares nothing with r.
func (r *Ranges) Clone() Ranges {
	clone := Ranges{tail: slices.Clone(r.tail), count: r.count}
	for _, b := range r.blocks {
		clone.blocks = append(clone.blocks, &block{b.first, b.last, b.count, b.runs, slices.Clone(b.packed)})
	}
	return clone
}

// Fields codes the runs as one string, in which each is packed as in a block.
func (r *Ranges) Fields(c *codec.Codec) {
	var room [32]byte // enough for most sets, which are a run or two
	packed := r.appendTo(room[:0])
	c.Bytes(1, &packed)
	for c.Reading() && len(packed) > 0 {
		gap, extra, size := readPacked(packed)
		if size == 0 || !r.AppendRun(gap, extra) {
			c.Require(false)
			return
		}
		packed = packed[size:]
	}
}

func (r *Ranges) appendTo(packed []byte) []byte {
	size := 0
	for _, b := range r.blocks {
		size += 1 + len(b.packed)
	}
	packed = slices.Grow(packed, size+len(r.tail))
	var end uint64
	for _, b := range r.blocks {
		packed = appendPacked(packed, end, b.first)
		packed = append(packed, b.packed...)
		end = b.last
	}
	for _, s := range r.tail {
		packed = appendPacked(packed, end, s)
		end = s.to
	}
	return packed
}

// AppendRun adds a stored run, which starts gap after the last sequence in the set and has
// extra more after that. It reports false if the run touches the last one, or goes too far.
func (r *Ranges) AppendRun(gap, extra uint64) bool {
	end := r.Last()
	if gap <= min(end, 1) || max(gap, extra, end+gap+extra) > record.MaxSeq {
		return false
	}
	r.tail = append(r.tail, span{end + gap, end + gap + extra})
	r.count += extra + 1
	r.balanceTail()
	return true
}
