package record

import "strings"

const (
	// MessagesPerBlock is the most messages that share an allocation. Whoever keeps one of them keeps it all, so it is small.
	MessagesPerBlock = 16

	payloadBlockBytes = 4 << 10
	textBlockBytes    = 512
)

// Blocks is where decoded messages get their memory. It cuts their payloads and strings from small
// allocations that several share. No byte is given out twice, so each message still owns its own.
// The zero value allocates for each message alone.
type Blocks struct {
	// Coming is how many messages are about to be decoded, with the next. It keeps a block from being larger than they need.
	Coming int

	payloads []byte // the unused end of the last block
	text     strings.Builder
}

// payload returns a copy that is not nil, and that has no room for an append to reach its neighbour.
func (b *Blocks) payload(stored []byte) []byte {
	size := len(stored)
	if size == 0 || size > len(b.payloads) {
		sharers := min(b.Coming, MessagesPerBlock, payloadBlockBytes/max(size, 1))
		if size == 0 || sharers < 2 {
			// In this form the compiler does not zero the payload before it copies.
			alone := make([]byte, len(stored))
			copy(alone, stored)
			return alone
		}
		b.payloads = make([]byte, sharers*size)
	}
	cut := b.payloads[:size:size]
	b.payloads = b.payloads[size:]
	copy(cut, stored)
	return cut
}

// string returns a copy. Strings have blocks apart from payloads, since a key is often kept for much longer.
func (b *Blocks) string(stored []byte) string {
	if len(stored) == 0 {
		return ""
	}
	if len(stored) > b.text.Cap()-b.text.Len() {
		if b.Coming < 2 || len(stored) > textBlockBytes/4 {
			return string(stored)
		}
		b.text.Reset()
		b.text.Grow(textBlockBytes)
	}
	start := b.text.Len()
	b.text.Write(stored)
	return b.text.String()[start:]
}
