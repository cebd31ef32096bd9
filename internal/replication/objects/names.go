package objects

// Every number in a name has a fixed width, so that names sort as their numbers do.

import (
	"fmt"
	"strings"
	"time"
)

// The folders of a replica.
const (
	Segments      = "log"
	Snapshots     = "snapshots"
	SnapshotParts = "snapshot-parts"
	Streams       = "streams"
	StreamParts   = "stream-parts"
	Stores        = "stores"
)

const (
	segmentLayout  = "%016d"
	snapshotLayout = "%016d-%019d"
	streamLayout   = "%016d-%019d-%019d"
	partLayout     = "%s-%08d"
)

// A Name is an object's folder, and its name within that.
type Name struct{ Folder, Base string }

// String gives the name that a Target takes.
func (n Name) String() string { return n.Folder + "/" + n.Base }

// IsLike reports whether another name in the folder has the form of this one, and so is brock's.
func (n Name) IsLike(base string) bool {
	return len(base) == len(n.Base) && strings.Trim(base, "0123456789-") == ""
}

// Part names a part of the blob whose manifest has the name n.
func (n Name) Part(number int) Name {
	folder := SnapshotParts
	if n.Folder == Streams {
		folder = StreamParts
	}
	return Name{folder, fmt.Sprintf(partLayout, n.Base, number)}
}

// SegmentName names a segment. The first has the number 1.
func SegmentName(number uint64) Name { return Name{Segments, fmt.Sprintf(segmentLayout, number)} }

func parseSegment(base string) (number uint64, ok bool) {
	_, err := fmt.Sscanf(base, segmentLayout, &number)
	return number, err == nil && SegmentName(number).Base == base
}

// StoreName names the object which says that a store has written to the replica.
func StoreName(store uint64) Name { return Name{Stores, fmt.Sprintf("%016x", store)} }

// A SnapshotID names a snapshot. The zero value is none.
type SnapshotID struct {
	// Segment is the last that had been stored when the snapshot was taken. All later frames are in later segments.
	Segment uint64 `json:"segment"`
	// Time is in nanoseconds since 1970. No frame in the snapshot is later.
	Time int64 `json:"time"`
}

// Name names the snapshot's manifest.
func (id SnapshotID) Name() Name {
	return Name{Snapshots, fmt.Sprintf(snapshotLayout, id.Segment, id.Time)}
}

func parseSnapshot(base string) (id SnapshotID, ok bool) {
	_, err := fmt.Sscanf(base, snapshotLayout, &id.Segment, &id.Time)
	return id, err == nil && id.Name().Base == base
}

// A StreamID names a stream whose chunks are in no frame, by the frame that adds it to the state.
type StreamID struct{ Generation, Position, Stream uint64 }

// Name names the stream's manifest.
func (id StreamID) Name() Name {
	return Name{Streams, fmt.Sprintf(streamLayout, id.Generation, id.Position, id.Stream)}
}

// TimeOf converts a stored time.
func TimeOf(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC() }
