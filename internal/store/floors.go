package store

import (
	"errors"

	"github.com/brock/brock/internal/record"
)

// floorsPerStep keeps a step of CutAtFloors about as short as an ordinary checkpoint.
const floorsPerStep = maxTxnBytes / record.ChunkSize

// A Floor is the last sequence that has been trimmed from a stream.
type Floor struct{ Stream, Seq uint64 }

// An Uncut is a floor whose chunk cannot be read. Cause completes the sentence "the chunk ...".
type Uncut struct {
	Floor
	Cause error
}

// CutAtFloors stores anew the chunks that reach across the first few floors, without what has been trimmed.
// It returns the floors that are left. The last checkpoint must have those floors, and no reader may need an earlier one.
func (s *Store) CutAtFloors(floors []Floor) (left []Floor, uncut []Uncut, err error) {
	step := floors[:min(len(floors), floorsPerStep)]
	var chunks []StreamChunk
	for _, floor := range step {
		chunk, err := s.readChunk(floor.Stream, floor.Seq+1)
		switch {
		case errors.Is(err, errMissing):
			// Nothing follows the floor, or that has been deleted too.
		case err != nil:
			uncut = append(uncut, Uncut{floor, err})
		case chunk.From <= floor.Seq:
			chunks = append(chunks, StreamChunk{Stream: floor.Stream, Chunk: chunk.After(floor.Seq)})
		}
	}
	if len(chunks) > 0 {
		err = s.Put(chunks)
	}
	return floors[len(step):], uncut, err
}
