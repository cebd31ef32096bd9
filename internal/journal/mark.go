package journal

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/format"
)

// maxPosition is more than any store reaches, and leaves room to count on.
const maxPosition = 1 << 62

// A Mark is the place in the journal that follows a checkpoint, where a replay starts.
type Mark struct {
	// Position is the number of the last frame before the mark. Numbers go on from one Open
	// to the next, so a position names the store's state after that frame. A new store is at 0.
	Position uint64
	// Epoch is that of the frames after the mark. It is 0 if none follow, as after a clean Close.
	Epoch   uint64
	Segment int
	// Format is that of the frames after the mark. It is not coded, because it is the format of the record that holds the mark.
	Format format.Version
}

// Closed returns the mark at a position that no frame follows.
func Closed(position uint64) Mark { return Mark{Position: position, Format: format.Current} }

// IsClosed reports whether no frame follows the mark. If one may, the store was not closed cleanly.
func (m Mark) IsClosed() bool { return m.Epoch == 0 }

// ID names the frame before the mark among those of all epochs. It is not 0.
func (m Mark) ID() uint64 { return max(m.Epoch+m.Position, 1) }

// Fields codes m.
func (m *Mark) Fields(c *codec.Codec) {
	c.Uint(1, &m.Position)
	c.Uint(2, &m.Epoch)
	codec.Int(c, 3, &m.Segment)
	c.Require(m.IsPossible())
}

// IsPossible reports whether a journal could have given the mark.
func (m Mark) IsPossible() bool {
	return m.Position < maxPosition && (m.Segment == 0 || m.Segment == 1)
}
