package server

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/brock/brock/internal/pulsar/protocol"
)

const (
	// patience is how long a client may be silent before it is pinged, and then before it is cut off. It also bounds each step of a read or a write.
	patience = 30 * time.Second
	// stepBytes is how much must pass within that time.
	stepBytes = 256 << 10
	// bufferBytes is small, as each connection has it. Larger frames get memory of their own.
	bufferBytes = 8 << 10
)

var errSilent = fmt.Errorf("the client has sent or read nothing for %v or more", patience)

// A link carries the frames of one connection.
type link struct {
	socket  net.Conn
	reader  *bufio.Reader
	writing chan struct{} // has a token during a write; those who wait get their turns in order
}

func newLink(socket net.Conn) *link {
	return &link{socket: socket, reader: bufio.NewReaderSize(socket, bufferBytes), writing: make(chan struct{}, 1)}
}

// peek returns the next bytes without taking them. After errSilent it may be called again.
func (l *link) peek(count int, within time.Duration) ([]byte, error) {
	if l.reader.Buffered() < count {
		if err := l.socket.SetReadDeadline(time.Now().Add(within)); err != nil {
			return nil, err
		}
	}
	peeked, err := l.reader.Peek(count)
	return peeked, silentIfLate(err)
}

func silentIfLate(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errSilent
	}
	return err
}

// readSize waits for the next frame, and refuses one that is larger than most. After errSilent it may be called again.
func (l *link) readSize(most int, within time.Duration) (int, error) {
	header, err := l.peek(protocol.SizeBytes, within)
	if err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(header)
	if uint64(size) > uint64(most) {
		return 0, fmt.Errorf("%w: it claims %d bytes, and the limit is %d; is the client one of Pulsar's, and does it agree about TLS?", protocol.ErrMalformed, size, most)
	}
	_, err = l.reader.Discard(protocol.SizeBytes)
	return int(size), err
}

// readFrame follows readSize. The result is good until the next read.
func (l *link) readFrame(size int) ([]byte, error) {
	if size <= bufferBytes {
		frame, err := l.peek(size, patience)
		if err == nil {
			_, err = l.reader.Discard(size)
		}
		return frame, err
	}
	frame := make([]byte, size)
	for step := range slices.Chunk(frame, stepBytes) {
		if err := l.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(l.reader, step); err != nil {
			return nil, silentIfLate(err)
		}
	}
	return frame, nil
}

// write sends whole frames. Any goroutine may call it.
func (l *link) write(frames []byte) error {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	for step := range slices.Chunk(frames, stepBytes) {
		if err := l.socket.SetWriteDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		if _, err := l.socket.Write(step); err != nil {
			return silentIfLate(err)
		}
	}
	return nil
}
