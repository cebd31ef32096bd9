// Package fanout serves consumers that each attach to one partition and are sent messages as far as their permits go, as Pulsar's are.
//
// Such a client holds many messages that it has not looked at, and settles them by ID in any order. So the consumers
// of a partition share one dispatch.Tap, and a fan divides what comes from it among them. The package knows nothing of any wire.
package fanout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A Registry holds the fans of one store.
type Registry struct {
	db         *commit.DB
	reader     *reader.Reader
	dispatcher *dispatch.Dispatcher

	fans map[*state.Subscription]map[int]*fan // by partition; the lock guards it
}

// New returns a Registry with no fans.
func New(db *commit.DB, r *reader.Reader, dispatcher *dispatch.Dispatcher) *Registry {
	return &Registry{db: db, reader: r, dispatcher: dispatcher, fans: map[*state.Subscription]map[int]*fan{}}
}

// A Request is what a consumer wants.
type Request struct {
	Subscription string
	dispatch.Terms
	// From is where a subscription that is not durable starts. Its Partitions are ignored.
	From reader.Position
	// Priority is 0 for the highest. Shared and Failover go by it.
	Priority int
	// Ranges are the keys that a KeyShared consumer has chosen. If it has none, it is given some.
	Ranges []HashRange
	// Epoch is the client's, and comes back with each Take.
	Epoch uint64
	// Window is the same for all the members of one connection.
	Window *Window
	// Probe is called without the lock if the member is in another's way. It reports whether its client has answered, and soon gives up.
	Probe func(context.Context) bool
	Peer  proxy.Peer
}

// ErrInDoubt is the kind of error for a place whose holder may be dead. Whoever wants it should ask again.
var ErrInDoubt = errors.New("brock: in doubt")

// Join attaches a consumer to a partition. It is told that its place is taken only if the holder shows that it is alive.
func (r *Registry) Join(ctx context.Context, l *state.Ledger, request Request) (*Member, error) {
	m, err := r.tryJoin(ctx, l, request)
	taken, isTaken := errors.AsType[*takenError](err)
	if !isTaken || taken.by.request.Window == request.Window || taken.by.request.Probe(ctx) {
		return m, err
	}
	m, err = r.tryJoin(ctx, l, request) // the holder's connection may have ended meanwhile
	if errors.As(err, &taken) {
		return nil, fault.New(ErrInDoubt, "a consumer that does not answer is in the way on %s; it is cut off within a minute if it stays silent", taken.by.fan.sub)
	}
	return m, err
}

func (r *Registry) tryJoin(ctx context.Context, l *state.Ledger, request Request) (*Member, error) {
	var from uint64
	var err error
	if request.NonDurable {
		if from, err = r.resolve(ctx, l, request.From, request.ReadCompacted); err != nil {
			return nil, err
		}
	}
	m := &Member{request: request, since: time.Now().UTC(), epoch: request.Epoch, lent: map[uint64]*loan{}, wakeup: make(chan struct{}, 1)}
	err = r.db.UpdateTopic(ctx, l.Topic, func(tx *commit.Tx) error {
		if err := cmp.Or(checkRanges(request.Ranges), r.dispatcher.CheckTerms(tx, l.Topic, request.Subscription, request.Terms)); err != nil {
			return err
		}
		f, err := r.ensureFan(tx, l, &request, from)
		if err != nil {
			return err
		}
		return f.admit(tx, m)
	})
	if err == nil {
		return m, nil
	}
	if m.fan != nil {
		m.Leave() // it has joined, but the wait for the commit has failed
	}
	return nil, err
}

func (r *Registry) ensureFan(tx *commit.Tx, l *state.Ledger, request *Request, from uint64) (*fan, error) {
	if f := r.fans[l.Topic.Subscriptions[request.Subscription]][l.Lane]; f != nil {
		return f, nil
	}
	tap, err := r.dispatcher.OpenTap(tx, l, request.Subscription, request.Terms, from)
	if err != nil {
		return nil, err
	}
	f := newFan(tx, r, l, tap)
	if r.fans[f.sub] == nil {
		r.fans[f.sub] = map[int]*fan{}
	}
	r.fans[f.sub][l.Lane] = f
	return f, nil
}

func (r *Registry) remove(_ *commit.Tx, f *fan) {
	delete(r.fans[f.sub], f.partition.Lane)
	if len(r.fans[f.sub]) == 0 {
		delete(r.fans, f.sub)
	}
}

// resolve returns the first sequence of a partition that is at a position or after it.
func (r *Registry) resolve(ctx context.Context, l *state.Ledger, at reader.Position, compacted bool) (seq uint64, err error) {
	at.Partitions = []int{l.Lane}
	err = r.db.ViewTopic(ctx, l.Topic, func(tx *commit.Tx) error {
		places, err := r.reader.Resolve(ctx, tx, l.Topic, at, compacted)
		if err == nil {
			seq = places[0].Seq
		}
		return err
	})
	return seq, err
}

// Evict sends all the members of a subscription away. Their clients are free to come back.
func (r *Registry) Evict(tx *commit.Tx, sub *state.Subscription) {
	for _, f := range r.fans[sub] {
		f.close(tx, &EvictedError{})
	}
}

// A Status describes one member.
type Status struct {
	proxy.Attachment
	Partition        int
	Permits, Unacked int64
	// IsActive is false for a member of Failover that stands by.
	IsActive bool
}

// Members describes those of a subscription, by partition.
func (r *Registry) Members(_ *commit.Tx, sub *state.Subscription) (all []Status) {
	for _, partition := range slices.Sorted(maps.Keys(r.fans[sub])) {
		for _, m := range r.fans[sub][partition].members {
			all = append(all, Status{
				Attachment: proxy.Attachment{Peer: m.request.Peer, Since: m.since},
				Partition:  partition, Permits: m.permits, Unacked: int64(len(m.lent)), IsActive: m.isActive(),
			})
		}
	}
	return all
}
