package schedule

import "github.com/brock/brock/internal/record"

// A reference is what is kept in memory of a message that is in the inbox.
type reference struct {
	record.Turn
	bytes int
}

// An index is a heap of references, for container/heap.
type index []reference

func (x *index) Len() int           { return len(*x) }
func (x *index) Less(i, j int) bool { return (*x)[i].Compare((*x)[j].Turn) < 0 }
func (x *index) Swap(i, j int)      { (*x)[i], (*x)[j] = (*x)[j], (*x)[i] }
func (x *index) Push(r any)         { *x = append(*x, r.(reference)) }

func (x *index) Pop() any {
	last := (*x)[len(*x)-1]
	*x = (*x)[:len(*x)-1]
	return last
}
