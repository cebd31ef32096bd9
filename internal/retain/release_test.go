package retain

import (
	"slices"
	"testing"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/record"
)

func acked(stalled bool, seqs ...uint64) Subscription {
	var r cursor.Ranges
	for _, seq := range seqs {
		r.Add(seq, seq)
	}
	return Subscription{Acked: []*cursor.Ranges{&r}, Stalled: stalled}
}

func TestRelease(t *testing.T) {
	for _, c := range []struct {
		name string
		subs []Subscription
		aged uint64
		want Counts
	}{
		{"the slowest subscription decides", []Subscription{acked(false, 1, 2, 3), acked(false, 1)}, 9, Counts{Acked: 1}},
		{"a stalled one keeps its newest five", []Subscription{acked(true, 1, 2, 3)}, 0, Counts{Acked: 3, MaxBacklog: 4}},
		{"acked holes are no backlog", []Subscription{acked(true, 3, 5, 6, 7, 8, 9, 10)}, 0, Counts{}},
		{"age goes first", []Subscription{acked(true, 1)}, 4, Counts{Acked: 1, MaxAge: 3, MaxBacklog: 3}},
		{"a working one bounds a backstop", []Subscription{acked(true), acked(false, 1, 2)}, 0, Counts{MaxBacklog: 2}},
	} {
		rules := Policy{MaxBacklog: 5}.For(Plain, true)
		release := rules.Release([]Partition{{Head: 12, Limit: record.MaxSeq, Aged: c.aged}}, c.subs)[0]
		if got := release.Count(0, release.Through()); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestShareGivesWhatOneLeavesToTheOthers(t *testing.T) {
	if got, want := Share(10, []int64{50, 1, 50}), []int64{4, 1, 5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
