package engine

import (
	"context"
	"iter"
)

// A watcher holds the changes that its loop has not yet seen, only the newest
// of each key, so a slow loop costs no more than the table does. Table.mu guards it.
type watcher struct {
	order   []string
	pending map[string]row
	wakeup  chan struct{}
}

func (w *watcher) add(key string, r row) {
	if _, queued := w.pending[key]; !queued {
		w.order = append(w.order, key)
	}
	w.pending[key] = r
	nudge(w.wakeup)
}

// Watch yields the live keys and then each change, until an error.
func (v *Table) Watch(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := v.topic.view(ctx, func() error { return v.err }); err != nil {
			yield(Record{}, err)
			return
		}
		w := &watcher{pending: map[string]row{}, wakeup: make(chan struct{}, 1)}
		v.mu.Lock()
		for _, r := range v.sorted() {
			w.add(r.key, r.row)
		}
		v.watchers[w] = struct{}{}
		v.mu.Unlock()
		defer func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			delete(v.watchers, w)
		}()

		for {
			r, err := v.nextChange(ctx, w)
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func (v *Table) nextChange(ctx context.Context, w *watcher) (Record, error) {
	for ctx.Err() == nil {
		v.mu.Lock()
		if len(w.order) > 0 {
			r := w.pending[w.order[0]]
			delete(w.pending, w.order[0])
			w.order = w.order[1:]
			v.mu.Unlock()
			return r.decode(), nil
		}
		v.mu.Unlock()
		select {
		case <-w.wakeup:
		case <-ctx.Done():
		case <-v.done:
			return Record{}, v.err
		}
	}
	return Record{}, ctx.Err()
}
