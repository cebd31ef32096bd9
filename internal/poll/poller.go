package poll

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// linger is how long a consumer with nothing out stays. It covers the gap between a script's requests, and keeps nobody else out for long.
const linger = 10 * time.Second

// A poller is one consumer. A request that has entered it calls exit.
type poller struct {
	set *Set
	key key

	users int // the Set's lock guards it

	mu       sync.Mutex // is held while it attaches, and is taken before the Set's
	attached *Attachment
	idle     *time.Timer
}

// An Attachment is a consumer's time with one config.
type Attachment struct {
	*proxy.Consumer
	id     string
	config state.SubscriptionConfig // as it was given
	close  func()
}

// Receipt returns what a client gives to settle a loan.
func (a *Attachment) Receipt(ticket proxy.Ticket) string {
	return a.id + "." + strconv.FormatUint(uint64(ticket), 10)
}

// attach keeps the attachment that it has, unless the config is to change.
func (p *poller) attach(ctx context.Context, caller *gateway.Caller, change func(*state.SubscriptionConfig) error) (*Attachment, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cfg, err := p.config(ctx, caller)
	if err == nil && change != nil {
		err = change(&cfg)
	}
	switch {
	case err != nil:
		return nil, err
	case cfg.AckTimeout == fault.Unlimited && cfg.MaxAttemptTime <= 0:
		return nil, fault.New(fault.ErrInvalid, `the subscription's ack timeout is unlimited, so a message that is not settled would never come back; give it an "ackTimeout"`)
	case p.attached == nil:
	case p.attached.config == cfg:
		return p.attached, nil
	case p.isInUse(1):
		return nil, fault.New(fault.ErrBusy, "this consumer's config cannot change while it has a message out, or another request under way")
	default:
		p.detach()
	}

	// The consumer outlasts this request, so it counts as a connection of its own.
	owner, err := caller.Twin()
	if err != nil {
		return nil, err
	}
	consumer, err := owner.Attach(ctx, gateway.Subscription{Topic: p.key.topic, Name: p.key.subscription, Config: cfg, Style: proxy.Polled, Consumer: p.key.consumer})
	if err != nil {
		owner.Leave()
		return nil, err
	}
	ignoreEnd := context.AfterFunc(owner.Context(), p.end)
	p.attached = &Attachment{Consumer: consumer, id: rand.Text()[:16], config: cfg, close: func() {
		ignoreEnd()
		consumer.Close()
		owner.Leave()
	}}
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.byID[p.attached.id] = p
	return p.attached, nil
}

// config returns the one to go on with. So a script that gives none joins the other consumers, and replaces nothing that they have stored.
func (p *poller) config(ctx context.Context, caller *gateway.Caller) (state.SubscriptionConfig, error) {
	if p.attached != nil {
		return p.attached.config, nil
	}
	cfg, exists, err := caller.StoredConfig(ctx, p.key.topic, p.key.subscription)
	if !exists {
		cfg.Start = state.Earliest // so that leaving it out never discards a backlog
	}
	if cfg.DeadLetter.Topic == name.DeadLetters(p.key.topic, p.key.subscription) {
		cfg.DeadLetter.Topic = "" // or it would stand in the way of a change to Drop
	}
	cfg.Workers = min(cfg.Workers, limit.RemoteWorkers)
	return cfg, err
}

// isInUse reports whether it has a message out, or more requests than that under way. It needs the poller's lock, as detach does.
func (p *poller) isInUse(requests int) bool {
	p.set.mu.Lock()
	users := p.users
	p.set.mu.Unlock()
	return users > requests || p.attached != nil && p.attached.Holds()
}

func (p *poller) detach() {
	if p.attached == nil {
		return
	}
	p.attached.close()
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	delete(p.set.byID, p.attached.id)
	p.attached = nil
}

// exit ends a request.
func (p *poller) exit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set.mu.Lock()
	p.users--
	p.set.mu.Unlock()
	switch {
	case p.attached == nil:
		p.set.forgetIfUnused(p)
	case p.idle == nil:
		p.idle = time.AfterFunc(linger, p.endIfIdle)
	default:
		p.idle.Reset(linger)
	}
}

func (p *poller) endIfIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isInUse(0) {
		p.idle.Reset(linger)
		return
	}
	p.detach()
	p.set.forgetIfUnused(p)
}

// end follows the end of the token or of the store.
func (p *poller) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		p.idle.Stop()
	}
	p.detach()
	p.set.forgetIfUnused(p)
}
