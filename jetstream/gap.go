package jetstream

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"
)

const (
	gapCheckInterval = 5 * time.Second
	// gapLogInterval spaces the warnings of a subscription that goes on losing messages.
	gapLogInterval = time.Minute
)

// A gapWatch counts the messages that a stream drops before the subscription has acked them.
// The server says nothing of those, so one Run infers them in three ways:
//
//   - The consumer's place in the stream has moved further than its deliveries account for.
//   - A message that has failed or snoozed, and so has a count of attempts, is no longer in the stream.
//   - A message that the last Run handed back is no longer in the stream, and nothing has been delivered since.
type gapWatch struct {
	sub *subscriber
	// dropping says that the stream has a limit that drops messages. Only then is the server asked anything.
	dropping bool

	mu sync.Mutex
	// seen is the latest known pair of the consumer's place in the stream and its number of deliveries.
	seen    js.SequencePair
	started bool // seen has been set
	// retrying holds the redelivered messages that this Run has. Each may yet succeed, even if it has been dropped.
	retrying   map[uint64]bool
	handedBack []uint64
	unlogged   int64
	logged     time.Time
}

// A handover lists the messages that a Run had fetched and gave back as it stopped.
type handover struct {
	Deliveries uint64   `json:"deliveries"`
	Seqs       []uint64 `json:"seqs"`
}

func (s *subscriber) newGapWatch() *gapWatch {
	return &gapWatch{sub: s, dropping: s.dropping && !s.filtered, retrying: map[uint64]bool{}}
}

// received notes a delivery.
func (g *gapWatch) received(meta js.SequencePair, deliveries uint64) {
	if g.sub.filtered {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if deliveries == 1 && meta.Stream > g.seen.Stream {
		g.count(g.advance(meta))
		return
	}
	g.retrying[meta.Stream] = true
	if meta.Consumer == g.seen.Consumer+1 {
		g.seen.Consumer++
	}
}

// released notes that the Run no longer has a message.
func (g *gapWatch) released(seq uint64, handedBack bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.retrying, seq)
	if handedBack {
		g.handedBack = append(g.handedBack, seq)
	}
}

// advance returns how many sequences were passed over on the way to a later place. A delivery
// that went to another consumer is taken for a first one, so the figure errs low. The caller holds g.mu.
func (g *gapWatch) advance(to js.SequencePair) (skipped int64) {
	if to.Stream < g.seen.Stream || to.Consumer < g.seen.Consumer {
		return 0
	}
	moved, delivered := to.Stream-g.seen.Stream, to.Consumer-g.seen.Consumer
	if g.started && moved > delivered {
		skipped = int64(moved - delivered)
	}
	g.seen = to
	g.started = true
	return skipped
}

// count adds to the losses, and logs them if that is due. The caller holds g.mu.
func (g *gapWatch) count(lost int64) {
	g.unlogged += lost
	if g.unlogged > 0 && time.Since(g.logged) >= gapLogInterval {
		g.sub.life.Logger.Warn("brock: a subscription has lost messages, which its topic dropped before they were acked",
			"topic", g.sub.life.Topic, "subscription", g.sub.life.Name, "messages", g.unlogged)
		g.unlogged = 0
		g.logged = time.Now()
	}
	g.sub.client.gap.Add(lost)
}

// begin comes before the first pull, which would move the consumer past what it has lost without a trace.
// An error that lasts is left for the pull to meet and report.
func (g *gapWatch) begin(ctx context.Context) {
	if g.dropping {
		_ = g.sub.client.retry(ctx, func() error { return g.check(ctx) })
	}
}

// watch checks until ctx ends. What one check misses, the next one finds.
func (g *gapWatch) watch(ctx context.Context) {
	for g.dropping {
		select {
		case <-time.After(gapCheckInterval):
			_ = g.check(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// check asks the server what has been lost.
func (g *gapWatch) check(ctx context.Context) error {
	c := g.sub.client
	if !c.conn().IsConnected() {
		return nats.ErrDisconnected
	}
	return within(ctx, confirmTimeout, func(ctx context.Context) error {
		// The stream comes first, so that what it has dropped cannot be delivered after the consumer has answered.
		s, err := c.api().Stream(ctx, g.sub.stream)
		if err != nil {
			return err
		}
		consumer, err := s.Consumer(ctx, g.sub.consumer)
		if err != nil {
			return err
		}
		oldest, delivered := max(s.CachedInfo().State.FirstSeq, 1), consumer.CachedInfo().Delivered
		noted := g.takeLostNotes(ctx, oldest, delivered.Consumer)

		g.mu.Lock()
		defer g.mu.Unlock()
		if !g.started {
			g.advance(js.SequencePair{Stream: delivered.Stream, Consumer: delivered.Consumer})
		}
		skipped := g.advance(js.SequencePair{Stream: max(delivered.Stream, oldest-1), Consumer: delivered.Consumer})
		g.count(noted + skipped)
		return nil
	})
}

func (g *gapWatch) handoverSubject() string { return g.sub.under(attemptsPrefix) + ".handover" }

// takeLostNotes counts the messages before the oldest that a count of attempts or the handover
// shows to be unacked. It deletes each note that it uses, so that only one consumer counts it.
func (g *gapWatch) takeLostNotes(ctx context.Context, oldest, deliveries uint64) int64 {
	if oldest == 1 {
		return 0
	}
	notes, err := g.sub.client.api().Stream(ctx, attemptsPlace.stream)
	if err != nil {
		return 0
	}
	prefix := g.sub.under(attemptsPrefix) + "."
	info, err := notes.Info(ctx, js.WithSubjectFilter(prefix+">"))
	if err != nil {
		return 0
	}
	lost := map[uint64]bool{}
	for subject := range info.State.Subjects {
		if subject == g.handoverSubject() {
			var last handover
			if json.Unmarshal(take(ctx, notes, subject), &last) != nil || last.Deliveries != deliveries {
				continue
			}
			for _, seq := range last.Seqs {
				if seq < oldest {
					lost[seq] = true
				}
			}
			continue
		}
		digits, _, _ := strings.Cut(strings.TrimPrefix(subject, prefix), ".")
		seq, err := strconv.ParseUint(digits, 10, 64)
		if err == nil && seq < oldest && !g.isRetrying(seq) && take(ctx, notes, subject) != nil {
			lost[seq] = true
		}
	}
	return int64(len(lost))
}

// take deletes the message on a subject and returns its body. It returns nil if another was quicker.
func take(ctx context.Context, s js.Stream, subject string) []byte {
	m, err := s.GetLastMsgForSubject(ctx, subject)
	if err != nil || s.DeleteMsg(ctx, m.Sequence) != nil {
		return nil
	}
	return m.Data
}

func (g *gapWatch) isRetrying(seq uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.retrying[seq]
}

// finish follows the Run's last ack. It makes the last check, logs what is left to log, and leaves the handover.
func (g *gapWatch) finish() {
	checked := g.dropping && g.check(context.Background()) == nil
	g.mu.Lock()
	g.logged = time.Time{}
	g.count(0)
	last := handover{Deliveries: g.seen.Consumer, Seqs: g.handedBack}
	g.mu.Unlock()
	if !checked || len(last.Seqs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), confirmTimeout)
	defer cancel()
	if body, err := json.Marshal(last); err == nil {
		_, _ = g.sub.client.send(ctx, attemptsPlace, g.handoverSubject(), []packet{{body: body}}) // Without it, a count errs low.
	}
}
