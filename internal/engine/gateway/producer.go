package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A ProducerRequest is what a producer of one partition wants.
type ProducerRequest struct {
	// Claim's Name and Partition are filled in. Its Epoch is what Producer.Epoch gave before, also for one that is not exclusive.
	ingest.Claim
	Peer proxy.Peer
	// Waiting, if set, has the request wait for other producers to go. It is called once, if that is needed.
	Waiting func()
	// Deduplicate leaves out a message whose number has been stored before, for a producer of this name and token.
	Deduplicate bool
	// WasOpen says that it comes back, and goes on with the numbers that it has had.
	WasOpen bool
	// NameIsUnique says that no other producer will ever have its name.
	NameIsUnique bool
}

// A Producer publishes to one partition for a caller.
type Producer struct {
	caller    *Caller
	inner     *ingest.Producer
	partition *state.Ledger
	sender    string // empty unless it deduplicates
	highest   uint64
	epoch     uint64
	status    proxy.Attachment
}

// vouchFor adds what the gateway knows of a client to what that says of itself.
func (c *Caller) vouchFor(peer *proxy.Peer) {
	peer.Protocol, peer.Address, peer.Token = c.peer.Protocol, c.peer.Address, c.peer.Token
}

// Produce opens a producer on a partition that OpenPartition has returned for the right to publish.
func (c *Caller) Produce(ctx context.Context, l *state.Ledger, request ProducerRequest) (*Producer, error) {
	g := c.gateway
	c.vouchFor(&request.Peer)
	request.Name, request.Partition = request.Peer.Name, l.Lane
	p := &Producer{caller: c, partition: l, status: proxy.Attachment{Peer: request.Peer, Since: time.Now().UTC()}}
	if request.Deduplicate {
		// With the token's name in it, no client can have the messages of one with another token left out.
		p.sender = fmt.Sprintf("%s/%d/%s", c.peer.Token, l.Lane, request.Name)
	}

	tx := g.db.Lock()
	if err := p.claim(ctx, tx, &request); err != nil {
		tx.Unlock()
		return nil, err
	}
	p.settleEpoch(tx, &request)
	p.highest = ingest.HighestNumber(tx, l.Topic, p.sender)
	if err := tx.Commit(ctx); err != nil {
		g.intake.CloseProducer(p.inner)
		return nil, err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.producers[l.Topic] == nil {
		g.producers[l.Topic] = map[*Producer]bool{}
	}
	g.producers[l.Topic][p] = true
	return p, nil
}

// claim may let go of the lock.
func (p *Producer) claim(ctx context.Context, tx *commit.Tx, request *ProducerRequest) (err error) {
	intake, t := p.caller.gateway.intake, p.partition.Topic
	for announced := false; ; announced = true {
		if err := tx.Admit(ctx); err != nil {
			return err
		}
		if t.Deleted {
			return commit.TopicDeleted(t)
		}
		p.inner, err = intake.ClaimPartition(tx, t, request.Claim, p.sender)
		switch {
		case request.Waiting == nil || !errors.Is(err, fault.ErrBusy):
			return err
		case announced:
			intake.AwaitVacancy(ctx, tx)
		default:
			tx.Note(slog.LevelInfo, "brock: a producer waits to be the only one", "topic", t.Name, "producer", request.Name, "address", request.Peer.Address)
			tx.Unlocked(request.Waiting)
		}
	}
}

// settleEpoch turns dedup off for a producer that comes back after another has had its name, since its new messages would pass for repeats.
// A client keeps only one number for its return, so an exclusive producer's epoch is also the incarnation of its name.
func (p *Producer) settleEpoch(tx *commit.Tx, request *ProducerRequest) {
	p.epoch = p.inner.Epoch
	if p.sender == "" || request.NameIsUnique {
		return
	}
	if request.WasOpen && ingest.NameHasPassedOn(tx, p.Topic(), p.sender, request.Epoch) {
		p.sender = ""
		tx.Note(slog.LevelWarn, "brock: a producer has come back after another had its name, so what it sends again may be stored twice",
			"topic", p.Topic().Name, "producer", request.Name, "address", request.Peer.Address)
		return
	}
	p.epoch = ingest.TakeName(tx, p.Topic(), p.sender, p.epoch)
}

// Topic returns where it publishes.
func (p *Producer) Topic() *state.Topic { return p.partition.Topic }

// Epoch returns what it is to show when it comes back. That may be 0.
func (p *Producer) Epoch() uint64 { return p.epoch }

// HighestNumber returns the highest that had been stored for its name when it was opened, or 0.
func (p *Producer) HighestNumber() uint64 { return p.highest }

// IsCompacted reports whether its topic is.
func (p *Producer) IsCompacted() bool {
	return p.caller.gateway.catalog.Config(p.Topic()).Compaction.Enabled
}

// Publish stores messages, each with the producer's number for it. It is for one goroutine.
func (p *Producer) Publish(ctx context.Context, messages []ingest.Message, numbers []uint64) (ingest.Stored, error) {
	sent := &ingest.Numbered{Sender: p.sender, Incarnation: p.epoch, Messages: messages, Numbers: numbers}
	stored, err := p.caller.gateway.intake.PublishNumbered(ctx, p.inner, sent)
	if err == nil && stored.Repeats > 0 {
		_ = p.caller.Refuse(Repeated, fmt.Errorf("producer %.80q has sent %d messages to topic %s whose sequence IDs had been stored, so they are not stored again",
			p.inner.Name, stored.Repeats, p.Topic().Name))
	}
	return stored, err
}

// Close gives up its claim. It may be called again.
func (p *Producer) Close() {
	g := p.caller.gateway
	g.intake.CloseProducer(p.inner)
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.producers[p.Topic()], p)
	if len(g.producers[p.Topic()]) == 0 {
		delete(g.producers, p.Topic())
	}
}

// Retire has its numbers be forgotten after that time, unless it comes back.
func (p *Producer) Retire(after time.Duration) {
	p.caller.gateway.intake.RetireSender(p.Topic(), p.sender, after)
}

// CreateInitialSubscription makes one that keeps all that is published to a topic which has been opened for the right to publish.
// That right is enough for the topic's first subscription, as it is for a dead-letter topic's own. Any other needs the right to consume.
func (c *Caller) CreateInitialSubscription(ctx context.Context, t *state.Topic, subscription string) error {
	tx := c.gateway.db.Lock()
	isAllowed := c.mayAddInitial(tx, t, subscription)
	tx.Unlock()
	if !isAllowed {
		return c.forbid(access.Consume, t.Name)
	}
	_, err := c.gateway.dispatcher.CreateSubscription(ctx, t, subscription, state.Earliest)
	return err
}
