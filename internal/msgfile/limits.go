package msgfile

import (
	"fmt"
	"math/bits"

	"github.com/brock/brock"
)

// These are Publish's limits. A test holds the two together.
const (
	defaultMessageBytes = 5 << 20
	maxKeyBytes         = 64 << 10
	maxPublishBytes     = 32 << 20
	// maxStoredBytes also counts the length that is stored before each name and value of a property.
	maxStoredBytes = maxPublishBytes + 1<<20
	// maxHeadBytes is the most that the event time and the other lengths add.
	maxHeadBytes = 32
)

// maxLineBytes has room for any line that an export writes for a message within the limits.
func (o ReadOptions) maxLineBytes() int {
	limit := maxPublishBytes
	if o.MaxMessageBytes > 0 && o.Schema == "" {
		limit = min(limit, o.MaxMessageBytes)
	}
	return 4*limit + 2<<20
}

func (o ReadOptions) checkSize(m brock.Message) error {
	size, lengths := len(m.Key)+len(m.Payload), maxHeadBytes
	for name, value := range m.Properties {
		size += len(name) + len(value)
		lengths += lengthBytes(name) + lengthBytes(value)
	}
	switch whole := size + len(m.ContentType); {
	case len(m.Key) > maxKeyBytes:
		return tooLarge("the key", len(m.Key), "the limit", maxKeyBytes)
	case len(m.ContentType) > maxKeyBytes:
		return tooLarge("the content type", len(m.ContentType), "the limit", maxKeyBytes)
	case o.MaxMessageBytes > 0 && size > o.MaxMessageBytes:
		return tooLarge("the message", size, "MaxMessageBytes", o.MaxMessageBytes)
	case whole > maxPublishBytes:
		return tooLarge("the message", whole, "the limit of one publish", maxPublishBytes)
	case whole+lengths > maxStoredBytes:
		return fmt.Errorf("%w: the message has too many properties: %d", brock.ErrTooLarge, len(m.Properties))
	}
	return nil
}

func lengthBytes(s string) int { return (bits.Len(uint(len(s))|1) + 6) / 7 }

func tooLarge(what string, size int, limitName string, limit int) error {
	return fmt.Errorf("%w: %s is %d bytes; %s is %d", brock.ErrTooLarge, what, size, limitName, limit)
}
