package ship

import (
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

// An uploader creates objects. It is safe for concurrent use.
type uploader struct {
	objects.Replica
	encoder *objects.Encoder
	tracker *tracker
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
	if err := u.Create(ctx, name.String(), data); err != nil {
		return fmt.Errorf("uploading %s to %s: %w", name, u.Target, err)
	}
	return nil
}

// keepTrying calls try until it succeeds, is fenced, or ctx ends. Meanwhile the stats show its error.
func (u *uploader) keepTrying(ctx context.Context, kind task, try func() error) error {
	var failure error
	for retry := newBackoff(); ; {
		err := try()
		switch {
		case err == nil:
			u.tracker.noteUpload(kind)
			return nil
		case errors.Is(err, ErrFenced):
			return err
		case ctx.Err() == nil:
			failure = err
			u.tracker.noteResult(kind, err)
		}
		if !retry.wait(ctx) {
			return errors.Join(ctx.Err(), failure)
		}
	}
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
	err := w.create(w.name.Part(w.manifest.Parts), objects.Header{}, w.part)
	w.manifest.Parts++
	w.manifest.Bytes += int64(len(w.part))
	w.part = w.part[:0]
	return err
}

// finish makes the blob whole.
func (w *blobWriter) finish() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.create(w.name, objects.Header{Manifest: w.manifest}, nil)
}

// create gives up in an outage, since the store cannot delete what a blob is being read from.
func (w *blobWriter) create(name objects.Name, header objects.Header, body []byte) error {
	w.encoded = w.uploader.encoder.Append(w.encoded[:0], name, header, body)
	ctx, cancel := context.WithTimeout(w.ctx, patienceFor(len(w.encoded)))
	defer cancel()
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
