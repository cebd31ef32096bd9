package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/brock/brock/internal/replication/objects"
)

const (
	// objectSize is what a segment or a part is filled to. One commit or chunk may take it further.
	objectSize = 4 << 20
	// An upload is given up after minPatience, and the time that its bytes take at slowestRate a second.
	minPatience = time.Minute
	slowestRate = 128 << 10

	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
)

var errVanished = errors.New("the replica has vanished; put it back, or restart the service to begin a new one")

// An uploader creates objects. It is safe for concurrent use.
type uploader struct {
	objects.Replica
	encoder *objects.Encoder
	tracker *tracker
	// enrolment is the store's own object, which shows that the target is still the one that was claimed. It is zero until then.
	enrolment objects.Name
}

func newUploader(replica objects.Replica, t *tracker) *uploader {
	return &uploader{Replica: replica, encoder: objects.NewEncoder(replica.Keys), tracker: t}
}

func patienceFor(size int) time.Duration {
	return minPatience + time.Duration(size/slowestRate)*time.Second
}

// createOnce returns fs.ErrExist if the name is taken. After another error, the object may still have been created.
func (u *uploader) createOnce(ctx context.Context, name objects.Name, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, patienceFor(len(data)))
	defer cancel()
	err := u.Create(ctx, name.String(), data)
	if err == nil || errors.Is(err, fs.ErrExist) {
		err = cmp.Or(u.checkPresent(ctx), err)
	}
	if err != nil {
		return fmt.Errorf("uploading %s to %s: %w", name, u.Target, err)
	}
	return nil
}

// checkPresent catches a replica that has been emptied or unmounted, which would otherwise take uploads that lead nowhere.
func (u *uploader) checkPresent(ctx context.Context) error {
	if u.enrolment == (objects.Name{}) {
		return nil
	}
	_, err := u.Read(ctx, u.enrolment.String())
	if errors.Is(err, fs.ErrNotExist) {
		return errVanished
	}
	return err
}

// keepTrying calls try until it succeeds, finds its name taken, or ctx ends. Meanwhile the stats show its error.
func (u *uploader) keepTrying(ctx context.Context, kind task, try func() error) error {
	var failure error
	for retry := newBackoff(); ; {
		err := try()
		switch {
		case err == nil:
			u.tracker.noteUpload(kind)
			return nil
		case errors.Is(err, ErrFenced) || errors.Is(err, errAbandoned):
			return err
		case ctx.Err() == nil:
			failure = err
			u.tracker.noteResult(kind, err)
		}
		if !retry.wait(ctx) {
			return withCause(ctx.Err(), failure)
		}
	}
}

// withCause adds to the error of a context what it was waiting for, if that is known.
func withCause(ended, cause error) error {
	if cause == nil {
		return ended
	}
	return fmt.Errorf("%w after: %w", ended, cause)
}

// A blobWriter uploads a blob in parts. Nobody else can have the blob's name.
type blobWriter struct {
	ctx      context.Context // for Write, which takes none
	uploader *uploader
	kind     task
	name     objects.Name
	manifest objects.Manifest

	part, encoded []byte
}

// Write adds to the blob. No part ends within what one call gives.
func (w *blobWriter) Write(data []byte) (int, error) {
	w.part = append(w.part, data...)
	if len(w.part) < objectSize {
		return len(data), nil
	}
	return len(data), w.flush()
}

func (w *blobWriter) flush() error {
	if len(w.part) == 0 {
		return nil
	}
	// A part is given up in an outage, since the store cannot delete what a blob is being read from.
	ctx, cancel := context.WithTimeout(w.ctx, patienceFor(len(w.part)))
	defer cancel()
	err := w.create(ctx, w.name.Part(w.manifest.Parts), objects.Header{}, w.part)
	w.manifest.Parts++
	w.manifest.Bytes += int64(len(w.part))
	w.part = w.part[:0]
	return err
}

// finish makes the blob whole. It never gives up on the manifest, which might arrive all the same and needs its parts.
func (w *blobWriter) finish() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.create(w.ctx, w.name, objects.Header{Manifest: w.manifest}, nil)
}

func (w *blobWriter) create(ctx context.Context, name objects.Name, header objects.Header, body []byte) error {
	w.encoded = w.uploader.encoder.Append(w.encoded[:0], name, header, body)
	return w.uploader.keepTrying(ctx, w.kind, func() error {
		if err := w.uploader.createOnce(ctx, name, w.encoded); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil // an earlier try got through
	})
}

// A backoff gives waits that double, up to a longest one.
type backoff struct{ next, longest time.Duration }

func newBackoff() backoff { return backoff{firstRetry, lastRetry} }

// wait reports false if ctx ends first.
func (b *backoff) wait(ctx context.Context) bool {
	timer := time.NewTimer(b.next)
	defer timer.Stop()
	b.next = min(2*b.next, b.longest)
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
