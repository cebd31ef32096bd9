// Package objects is the format of a replica: its names, its objects, and how they are found. docs/format.md describes it.
//
// A replica is one chain of numbered segments, which hold the frames. Only one writer can create each, which is what fences the others.
// Beside the chain lie blobs, each in parts and with a manifest: the snapshots, and the streams that go through no frame.
package objects

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

const (
	sumSize = 4
	// readPatience ends a download that has stalled, which would otherwise keep a service from starting and say nothing.
	readPatience = 5 * time.Minute
)

// Target is replica.Target.
type Target interface {
	Create(ctx context.Context, name string, data []byte) error
	Read(ctx context.Context, name string) ([]byte, error)
	List(ctx context.Context, folder, after string) iter.Seq2[string, error]
	Delete(ctx context.Context, name string) error
	String() string
}

// A Header is the first line of an object. It is never encrypted, so it holds nothing of the user's.
type Header struct {
	Format   format.Version   `json:"format"`
	Features []format.Feature `json:"features,omitempty"`
	// Key is the record of the data key that seals the body, if one does.
	Key      []byte   `json:"key,omitempty"`
	Segment  Segment  `json:"segment,omitzero"`
	Manifest Manifest `json:"manifest,omitzero"`
}

// A Segment describes one object of the chain, whose body is frames.
type Segment struct {
	Replica uint64 `json:"replica"` // random, and the same in all
	Store   uint64 `json:"store"`
	Writer  uint64 `json:"writer"` // random for each Replicator
	// Generation is the number of the segment from which the frames have had no gap. That one has none.
	Generation uint64 `json:"generation"`
	// Position is the newest that the writer is known to have committed, and Time is when the segment was made.
	Position uint64 `json:"position"`
	Time     int64  `json:"time"`
	// Snapshot is the replica's newest whole one.
	Snapshot SnapshotID `json:"snapshot,omitzero"`
	// Restorable is the last position of this generation for which the replica has all that is needed, or 0.
	Restorable uint64 `json:"restorable"`
}

// A Manifest says that all the parts of a blob are stored.
type Manifest struct {
	Parts int   `json:"parts"`
	Bytes int64 `json:"bytes"`
	// These place a snapshot in the chain.
	Generation uint64 `json:"generation,omitempty"`
	Position   uint64 `json:"position,omitempty"`
}

// An Object is one that has passed its checks.
type Object struct {
	Header
	Body []byte
}

// DamageError is an object that is missing, or is not as it was written.
type DamageError struct {
	Name    Name
	Problem string // completes the sentence "the object ..."
}

func (d *DamageError) Error() string { return fmt.Sprintf("the object %s %s", d.Name, d.Problem) }

// Unwrap gives fault.ErrCorrupt.
func (d *DamageError) Unwrap() error { return fault.ErrCorrupt }

// An Encoder makes objects. It is safe for concurrent use.
type Encoder struct {
	cipher *crypt.Cipher
	key    []byte
}

// NewEncoder returns one with a data key of its own, if there are keys.
func NewEncoder(keys *crypt.Keyring) *Encoder {
	e := &Encoder{cipher: keys.NewCipher()}
	if keys != nil {
		e.key = keys.Wrap(e.cipher)
	}
	return e
}

// Append appends an object to buf: the header, the body, and a checksum of the name and of those two.
func (e *Encoder) Append(buf []byte, name Name, header Header, body []byte) []byte {
	header.Format, header.Key = format.Current, e.key
	line, _ := json.Marshal(header) // numbers and strings always marshal
	start := len(buf)
	buf = append(append(buf, line...), '\n')
	buf = e.cipher.Seal(buf, body, placeOf(name, line))
	return binary.LittleEndian.AppendUint32(buf, checksum(name, buf[start:]))
}

func checksum(name Name, data []byte) uint32 {
	return codec.Checksum(codec.Checksum(0, []byte(name.String())), data)
}

// placeOf ties a body to its name and its header, so that its authentication covers those too.
func placeOf(name Name, header []byte) crypt.Place {
	sum := sha256.Sum256(append([]byte(name.String()+"\n"), header...))
	return crypt.Place{Kind: 'R', Major: binary.BigEndian.Uint64(sum[:]), Minor: binary.BigEndian.Uint64(sum[8:])}
}

// A Replica reads the objects in a target. Keys may be nil.
type Replica struct {
	Target
	Keys *crypt.Keyring
	// OnlySealed refuses a plain object, which anyone who can write to the target could have put among encrypted ones.
	OnlySealed bool
}

// Header checks an object, and returns its header. It needs no key.
func (r Replica) Header(ctx context.Context, name Name) (Header, error) {
	o, _, err := r.fetch(ctx, name)
	return o.Header, err
}

// Object returns an object with its body decrypted. The error is a *DamageError if it is missing or damaged.
func (r Replica) Object(ctx context.Context, name Name) (Object, error) {
	o, line, err := r.fetch(ctx, name)
	if err == nil && o.Key == nil && r.OnlySealed {
		return Object{}, &DamageError{name, "is not encrypted, though its snapshot is"}
	}
	if err != nil || o.Key == nil {
		return o, err
	}
	cipher, _ := r.Keys.Unwrap(o.Key)
	if cipher == nil {
		return Object{}, r.Keys.Refusal(fmt.Sprintf("the object %s of %s", name, r))
	}
	o.Body, err = cipher.Open(o.Body, placeOf(name, line))
	if err != nil {
		return Object{}, &DamageError{name, err.Error()}
	}
	return o, nil
}

// fetch returns an object whose body is as it is stored, and the text of its header.
func (r Replica) fetch(ctx context.Context, name Name) (o Object, line []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	data, err := r.Read(ctx, name.String())
	if errors.Is(err, fs.ErrNotExist) {
		return Object{}, nil, &DamageError{name, "is missing"}
	}
	if err != nil {
		return Object{}, nil, fmt.Errorf("reading %s from %s: %w", name, r, err)
	}
	return r.parse(name, data)
}

// HeaderIn is Header for an object that has been read.
func (r Replica) HeaderIn(name Name, data []byte) (Header, error) {
	o, _, err := r.parse(name, data)
	return o.Header, err
}

func (r Replica) parse(name Name, data []byte) (o Object, line []byte, err error) {
	sumAt := len(data) - sumSize
	if sumAt < 0 || binary.LittleEndian.Uint32(data[sumAt:]) != checksum(name, data[:sumAt]) {
		return Object{}, nil, &DamageError{name, "fails its checksum"}
	}
	line, o.Body, _ = bytes.Cut(data[:sumAt], []byte("\n"))
	if json.Unmarshal(line, &o.Header) != nil {
		return Object{}, nil, &DamageError{name, "has no header"}
	}
	return o, line, format.Label{Version: o.Format, Features: o.Features}.Check(r.String())
}
