package cursor

import "encoding/binary"

// lineBlockBytes keeps the blocks of a line small, so that it grows without a long copy and shrinks as it is read.
const lineBlockBytes = 4 << 10

// A line holds the positions of the messages that are held back behind a key, oldest first.
// Each is a varint of its distance from the one before. A zero says that a lane and a sequence follow instead.
type line struct {
	blocks      [][]byte // none is empty
	front, back Pos      // the last that was popped, and the last that was pushed
	len         int64
}

func (l *line) isEmpty() bool { return len(l.blocks) == 0 }

func (l *line) push(pos Pos) {
	const longestPosition = 1 + 2*binary.MaxVarintLen64
	if l.isEmpty() || len(l.blocks[len(l.blocks)-1]) > lineBlockBytes-longestPosition {
		l.blocks = append(l.blocks, nil)
	}
	last := &l.blocks[len(l.blocks)-1]
	if pos.Lane == l.back.Lane && pos.Seq > l.back.Seq {
		*last = binary.AppendUvarint(*last, pos.Seq-l.back.Seq)
	} else {
		*last = append(*last, 0)
		*last = binary.AppendUvarint(*last, uint64(pos.Lane))
		*last = binary.AppendUvarint(*last, pos.Seq)
	}
	l.back = pos
	l.len++
}

func (l *line) pop() Pos {
	if distance := l.read(); distance > 0 {
		l.front.Seq += distance
	} else {
		l.front.Lane = int(l.read())
		l.front.Seq = l.read()
	}
	if len(l.blocks[0]) == 0 {
		l.blocks[0] = nil
		l.blocks = l.blocks[1:]
	}
	l.len--
	return l.front
}

func (l *line) read() uint64 {
	v, size := binary.Uvarint(l.blocks[0])
	l.blocks[0] = l.blocks[0][size:]
	return v
}
