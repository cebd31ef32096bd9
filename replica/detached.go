package replica

import (
	"context"
	"iter"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxDetached bounds the threads that a mount which hangs can keep.
	maxDetached = 16
	// lastChance is how long a call may go on after its context has ended, before it counts as hanging.
	lastChance = 5 * time.Second
)

// detached makes a directory heed contexts. A system call on a mount that hangs cannot be interrupted, so it is left behind.
type detached struct {
	*directory
	calls *semaphore.Weighted
}

func newDetached(d *directory) *detached { return &detached{d, semaphore.NewWeighted(maxDetached)} }

func detach[T any](ctx context.Context, d *detached, call func() (T, error)) (none T, _ error) {
	if err := d.calls.Acquire(ctx, 1); err != nil {
		return none, err
	}
	var result T
	done := make(chan error, 1)
	go func() {
		defer d.calls.Release(1)
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(lastChance):
		return none, ctx.Err()
	}
}

func (d *detached) Create(ctx context.Context, name string, data []byte) error {
	_, err := detach(ctx, d, func() (struct{}, error) { return struct{}{}, d.directory.Create(ctx, name, data) })
	return err
}

func (d *detached) Read(ctx context.Context, name string) ([]byte, error) {
	return detach(ctx, d, func() ([]byte, error) { return d.directory.Read(ctx, name) })
}

func (d *detached) List(ctx context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		names, err := detach(ctx, d, func() ([]string, error) { return d.namesAfter(ctx, folder, after) })
		if err != nil {
			yield("", err)
		}
		for _, name := range names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

func (d *detached) Delete(ctx context.Context, name string) error {
	_, err := detach(ctx, d, func() (struct{}, error) { return struct{}{}, d.directory.Delete(ctx, name) })
	return err
}
