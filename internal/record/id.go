package record

import (
	"encoding/binary"

	"github.com/brock/brock/internal/codec"
)

// ID is a message's place in its topic.
type ID struct {
	Partition int
	Seq       uint64
}

// AppendIDs appends a packed list. Each stretch of a partition takes a few bytes, whatever its length.
func AppendIDs(buf []byte, ids []ID) []byte {
	for len(ids) > 0 {
		first, length := ids[0], 1
		for length < len(ids) && ids[length] == (ID{first.Partition, first.Seq + uint64(length)}) {
			length++
		}
		buf = binary.AppendVarint(buf, int64(first.Partition))
		buf = binary.AppendUvarint(buf, first.Seq)
		buf = binary.AppendUvarint(buf, uint64(length))
		ids = ids[length:]
	}
	return buf
}

// DecodeIDs undoes AppendIDs for a list that must have count of them.
func DecodeIDs(packed []byte, count int) ([]ID, error) {
	ids := make([]ID, 0, count)
	r := codec.NewReader(packed)
	for len(r.Rest()) > 0 {
		partition, seq, length := r.Int(), r.Uint(), r.Uint()
		if length > uint64(count-len(ids)) {
			return nil, codec.ErrMalformed
		}
		for i := range length {
			ids = append(ids, ID{partition, seq + i})
		}
	}
	r.Require(len(ids) == count)
	return ids, r.Err()
}
