package cursor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brock/brock/internal/codec"
)

func TestRangesMatchASet(t *testing.T) {
	const size = 60
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var r Ranges
		var set [size + 10]bool
		for range 80 {
			from := 1 + random.Uint64N(size)
			to, add := from+random.Uint64N(4), random.IntN(3) > 0
			changeBoth(t, seed, &r, set[:], from, to, add)

			var decoded Ranges
			if codec.Decode(codec.Append(nil, r.Fields), decoded.Fields) != nil {
				t.Fatalf("seed %d: %v does not decode", seed, r)
			}
			var count uint64
			for seq, in := range set {
				if in {
					count++
				}
				if r.Has(uint64(seq)) != in || decoded.Has(uint64(seq)) != in {
					t.Fatalf("seed %d: %v is wrong about %d", seed, r, seq)
				}
			}
			if r.Len() != count || decoded.Len() != count {
				t.Fatalf("seed %d: Len is %d and %d, want %d", seed, r.Len(), decoded.Len(), count)
			}
		}
	}
}

func TestRangesWithManyHolesMatchASet(t *testing.T) {
	const size = 6000
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		var r Ranges
		set := make([]bool, 2*size)
		mostBlocks := 0
		for step := range 6000 {
			from := 1 + random.Uint64N(size)
			to, add := from, random.IntN(3) > 0
			if step%500 == 499 {
				to += random.Uint64N(size * 2 / 3)
			}
			changeBoth(t, seed, &r, set, from, to, add)
			mostBlocks = max(mostBlocks, len(r.blocks))
			if step%1000 >= 998 {
				var decoded Ranges
				if err := codec.Decode(codec.Append(nil, r.Fields), decoded.Fields); err != nil {
					t.Fatal(err)
				}
				for _, copied := range []Ranges{r, r.Clone(), decoded} {
					wantSet(t, &copied, set, random)
				}
			}
		}
		if mostBlocks < 3 {
			t.Errorf("seed %d made only %d blocks", seed, mostBlocks)
		}
	}
}

// wantSet checks each query against a set whose last element is false.
func wantSet(t *testing.T, r *Ranges, set []bool, random *rand.Rand) {
	t.Helper()
	listed := make([]bool, len(set))
	previous, runs := uint64(0), 0
	for first, last := range r.Within(1, uint64(len(set))) {
		runs++
		if previous > 0 && first <= previous+1 {
			t.Fatalf("the run at %d touches the one before it", first)
		}
		for seq := first; seq <= last; seq++ {
			listed[seq] = true
		}
		previous = last
	}
	if !slices.Equal(listed, set) || r.Last() != previous || r.Len() != r.Count(1, previous) || r.Runs() != runs {
		t.Fatal("the runs differ from the set")
	}
	for range 20 {
		floor := random.Uint64N(uint64(len(set)) / 2)
		var present, missing uint64
		for seq := floor + 1; seq < uint64(len(set)); seq++ {
			if set[seq] {
				present++
			} else {
				missing++
			}
			if random.IntN(500) > 0 {
				continue
			}
			if r.Has(seq) != set[seq] || r.Count(floor+1, seq) != present || !set[seq] && r.NthMissing(floor, int64(missing)) != seq {
				t.Fatalf("wrong about %d, counted from %d", seq, floor)
			}
		}
	}
}

// changeBoth adds or removes a range in r and in the set that models it, and checks what Add returns.
func changeBoth(t *testing.T, seed uint64, r *Ranges, set []bool, from, to uint64, add bool) {
	t.Helper()
	var fresh uint64
	for seq := from; seq <= to; seq++ {
		if !set[seq] {
			fresh++
		}
		set[seq] = add
	}
	if !add {
		r.Remove(from, to)
	} else if got := r.Add(from, to); got != fresh {
		t.Fatalf("seed %d: Add(%d, %d) = %d, want %d", seed, from, to, got, fresh)
	}
}
