package cursor

// A heap is a priority queue that can remove any element, because each element
// remembers its place: 1 more than its index, or 0 when it is in none.
type heap[E comparable] struct {
	elems []E
	less  func(a, b E) bool
	place func(E) *int
}

// top returns the least element, or the zero E.
func (h *heap[E]) top() (least E) {
	if len(h.elems) > 0 {
		least = h.elems[0]
	}
	return least
}

func (h *heap[E]) push(e E) {
	h.elems = append(h.elems, e)
	h.settle(len(h.elems)-1, e)
}

// remove removes e if it is in this heap.
func (h *heap[E]) remove(e E) {
	i, last := *h.place(e)-1, len(h.elems)-1
	if i < 0 || i > last || h.elems[i] != e {
		return
	}
	*h.place(e) = 0
	moved := h.elems[last]
	clear(h.elems[last:])
	h.elems = h.elems[:last]
	if i < last {
		h.settle(i, moved)
	}
}

// settle puts e in the hole at i and moves it up or down to where it belongs.
func (h *heap[E]) settle(i int, e E) {
	for parent := (i - 1) / 2; i > 0 && h.less(e, h.elems[parent]); parent = (i - 1) / 2 {
		h.set(i, h.elems[parent])
		i = parent
	}
	for child := 2*i + 1; child < len(h.elems); child = 2*i + 1 {
		if child+1 < len(h.elems) && h.less(h.elems[child+1], h.elems[child]) {
			child++
		}
		if !h.less(h.elems[child], e) {
			break
		}
		h.set(i, h.elems[child])
		i = child
	}
	h.set(i, e)
}

func (h *heap[E]) set(i int, e E) {
	h.elems[i] = e
	*h.place(e) = i + 1
}

// A pool keeps a few spare objects, so that a steady flow allocates none.
type pool[T any] []*T

func (p *pool[T]) get() *T {
	if n := len(*p) - 1; n >= 0 {
		t := (*p)[n]
		*p = (*p)[:n]
		return t
	}
	return new(T)
}

func (p *pool[T]) put(t *T) {
	if len(*p) < 1024 {
		*p = append(*p, t)
	}
}
