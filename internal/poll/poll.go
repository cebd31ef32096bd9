// Package poll keeps the consumers of clients that have no connection to keep them by: those of the HTTP routes.
//
// A client's first request to receive attaches a consumer, and its later ones find that again. The consumer stays
// for as long as it has a message out, and for a moment after its last request. A receipt names it and one of its tickets.
package poll

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// A Set holds the consumers of one server. The zero value has none.
type Set struct {
	mu    sync.Mutex
	byKey map[key]*poller
	byID  map[string]*poller
}

// A key is what the requests of one consumer have in common.
type key struct {
	token                         *access.Token
	topic, subscription, consumer string
}

// A Request says which consumer a client is.
type Request struct {
	Topic, Subscription string
	// Consumer tells apart those of one token. It may be empty.
	Consumer string
	// Change, unless it is nil, edits the config that the subscription has, or that a new one would get.
	Change func(*state.SubscriptionConfig) error
}

// Attach returns a client's consumer, and attaches it if need be. Call done unless there is an error.
func (s *Set) Attach(ctx context.Context, caller *gateway.Caller, r Request) (a *Attachment, done func(), err error) {
	topic, err := caller.Authorize(access.Consume, r.Topic)
	if err == nil && r.Consumer != "" {
		err = name.Check("the consumer's name", r.Consumer)
	}
	if err != nil {
		return nil, nil, err
	}
	p := s.enter(key{caller.Token(), topic, r.Subscription, r.Consumer})
	if a, err = p.attach(ctx, caller, r.Change); err != nil {
		p.exit()
		return nil, nil, err
	}
	return a, p.exit, nil
}

func (s *Set) enter(k key) *poller {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey, s.byID = map[key]*poller{}, map[string]*poller{}
	}
	if s.byKey[k] == nil {
		s.byKey[k] = &poller{set: s, key: k}
	}
	s.byKey[k].users++
	return s.byKey[k]
}

// forgetIfUnused is for a poller that is not attached.
func (s *Set) forgetIfUnused(p *poller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.users == 0 && s.byKey[p.key] == p {
		delete(s.byKey, p.key)
	}
}

// Find returns the consumer that some receipts are from, and their tickets. Call done unless there is an error.
func (s *Set) Find(caller *gateway.Caller, receipts []string) (a *Attachment, tickets []proxy.Ticket, done func(), err error) {
	id, tickets, err := parseReceipts(receipts)
	if err != nil {
		return nil, nil, nil, err
	}
	s.mu.Lock()
	p := s.byID[id]
	if p == nil || p.key.token != caller.Token() {
		s.mu.Unlock()
		return nil, nil, nil, proxy.ErrNoLease
	}
	p.users++
	s.mu.Unlock()

	p.mu.Lock()
	a = p.attached
	p.mu.Unlock()
	if a == nil || a.id != id {
		p.exit()
		return nil, nil, nil, proxy.ErrNoLease
	}
	return a, tickets, p.exit, nil
}

func parseReceipts(receipts []string) (id string, tickets []proxy.Ticket, err error) {
	if len(receipts) == 0 || len(receipts) > limit.Credit {
		return "", nil, fault.New(fault.ErrInvalid, "give the receipt of a message that has been received, or up to %d of them", limit.Credit)
	}
	for _, receipt := range receipts {
		owner, number, _ := strings.Cut(receipt, ".")
		ticket, err := strconv.ParseUint(number, 10, 64)
		switch {
		case err != nil:
			return "", nil, fault.New(fault.ErrInvalid, "%.60q is not a receipt", receipt)
		case len(tickets) > 0 && owner != id:
			return "", nil, fault.New(fault.ErrInvalid, "the receipts are from different consumers, so settle them in different requests")
		}
		id, tickets = owner, append(tickets, proxy.Ticket(ticket))
	}
	return id, tickets, nil
}
