package archive

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/record"
)

// A backup is a label and then blocks. A block is a kind, a length, that many bytes,
// and a checksum of all the blocks so far, so none can go missing or change places.
const (
	blockHeaderSize = 1 + 4
	blockSumSize    = 4
	maxBlock        = 40 << 20
)

// The kinds of block, in the order in which they come.
const (
	blockKey    = 'k' // the record of the backup's own data key, if it is encrypted; all later blocks are then sealed
	blockOrigin = 'o' // one, but none in format 1
	blockState  = 's' // the pages of a snapshot
	blockChunk  = 'c' // each chunk, in the order of State.Streams
	blockEnd    = 'e' // one, which is empty
)

type blockWriter struct {
	out io.Writer
	sum uint32
	buf []byte
	sealer
}

// A sealer binds each block to its kind and number. So, even with a new checksum, none can be dropped, repeated or moved.
type sealer struct {
	cipher *crypt.Cipher
	blocks uint64
}

func (s *sealer) nextPlace(kind byte) crypt.Place {
	s.blocks++
	return crypt.Place{Kind: kind, Major: s.blocks}
}

// write writes a block of what encode appends.
func (w *blockWriter) write(kind byte, encode func([]byte) []byte) error {
	block := w.cipher.Append(append(w.buf[:0], kind, 0, 0, 0, 0), w.nextPlace(kind), encode)
	binary.LittleEndian.PutUint32(block[1:], uint32(len(block)-blockHeaderSize))
	w.sum = codec.Checksum(w.sum, block)
	w.buf = binary.LittleEndian.AppendUint32(block, w.sum)
	_, err := w.out.Write(w.buf)
	return err
}

// A blockReader holds one block that has been read and checked, and has yet to be used.
type blockReader struct {
	in     *bufio.Reader
	sum    uint32
	offset int64
	sealer

	kind byte
	body []byte
}

func newBlockReader(in io.Reader) *blockReader {
	return &blockReader{in: bufio.NewReaderSize(in, format.MaxLabelSize)}
}

func (r *blockReader) corrupt(problem string, args ...any) error {
	return fault.New(fault.ErrCorrupt, "the backup, before byte %d: %s", r.offset, fmt.Sprintf(problem, args...))
}

// undecodable is the error for a part of the backup that has passed its checksum.
func (r *blockReader) undecodable(part string, err error) error {
	return fault.New(diagnose.Blame(err), "the backup, before byte %d: %s: %w", r.offset, part, err)
}

// readLabel reads the label, and refuses a backup that this version cannot read.
func (r *blockReader) readLabel() (format.Label, error) {
	var text string
	for ended := false; !ended && len(text) < format.MaxLabelSize; {
		line, err := r.in.ReadSlice('\n')
		if err != nil && !isEnd(err) && !errors.Is(err, bufio.ErrBufferFull) {
			return format.Label{}, err
		}
		text += string(line)
		ended = err != nil || format.EndsLabel(format.BackupTitle, string(line))
	}
	r.offset = int64(len(text))
	// Only a checksum tells a later format from a damaged digit, so another format needs one to be believed.
	label, whole := format.ParseLabel(format.BackupTitle, text)
	if !whole || label.Text(format.BackupTitle) != text {
		return format.Label{}, r.corrupt("it starts with %.40q, so it is damaged, cut short, of a later format, or no backup", text)
	}
	return label, label.Check("the backup")
}

// next reads the next block.
func (r *blockReader) next() error {
	header, err := r.read(blockHeaderSize)
	if err != nil {
		return err
	}
	size := int64(binary.LittleEndian.Uint32(header[1:]))
	if size > maxBlock {
		return r.corrupt("a block has an impossible length")
	}
	rest, err := r.read(size + blockSumSize)
	if err != nil {
		return err
	}
	r.kind, r.body = header[0], rest[:size]
	r.sum = codec.Checksum(r.sum, header)
	r.sum = codec.Checksum(r.sum, r.body)
	if r.sum != binary.LittleEndian.Uint32(rest[size:]) {
		return r.corrupt("a block fails its checksum")
	}
	r.body, err = r.cipher.Open(r.body, r.nextPlace(r.kind))
	if err != nil {
		return r.corrupt("a block %v", err)
	}
	return nil
}

// read grows its buffer as bytes arrive, so that a damaged length reserves little.
func (r *blockReader) read(size int64) ([]byte, error) {
	const usualMax = record.ChunkSize + 1<<10
	buf := bytes.NewBuffer(make([]byte, 0, min(size, usualMax)+bytes.MinRead))
	copied, err := io.CopyN(buf, r.in, size)
	r.offset += copied
	if isEnd(err) {
		return nil, r.corrupt("it is cut short")
	}
	return buf.Bytes(), err
}

// finish checks that the block in hand is the end, and that nothing follows it.
func (r *blockReader) finish() error {
	_, err := r.in.ReadByte()
	if r.kind != blockEnd || err == nil {
		return r.corrupt("it goes on past its end")
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
