package cursor

import "iter"

// An index finds an item by its position. The few that are usually open have
// consecutive sequences, so a small array serves them and a map takes the rest.
type index struct {
	near [64]*item
	far  map[Pos]*item
	len  int
}

func (x *index) slot(pos Pos) **item {
	return &x.near[(pos.Seq+uint64(pos.Lane)*7)%uint64(len(x.near))]
}

func (x *index) get(pos Pos) *item {
	if it := *x.slot(pos); it != nil && it.pos == pos {
		return it
	}
	return x.far[pos]
}

func (x *index) add(it *item) {
	x.len++
	if slot := x.slot(it.pos); *slot == nil {
		*slot = it
		return
	}
	if x.far == nil {
		x.far = map[Pos]*item{}
	}
	x.far[it.pos] = it
}

func (x *index) remove(it *item) {
	x.len--
	if slot := x.slot(it.pos); *slot == it {
		*slot = nil
	} else {
		delete(x.far, it.pos)
	}
}

// all allows the loop to remove items.
func (x *index) all() iter.Seq[*item] {
	return func(yield func(*item) bool) {
		for _, it := range x.near {
			if it != nil && !yield(it) {
				return
			}
		}
		for _, it := range x.far {
			if !yield(it) {
				return
			}
		}
	}
}
