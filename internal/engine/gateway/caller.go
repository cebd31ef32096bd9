package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
)

// An account is what the callers of one token have together. The Gateway's own lock guards its counts.
type account struct {
	// ctx ends when the token is revoked or expires, or when the store closes. Its cause says which.
	ctx         context.Context
	end         context.CancelCauseFunc
	connections int
	bytes       int
	handles     int // producers and consumers of single partitions
}

func newAccount(token *access.Token) *account {
	a := new(account)
	a.ctx, a.end = context.WithCancelCause(context.Background())
	if token != nil && !token.Expires.IsZero() {
		expiry := time.AfterFunc(time.Until(token.Expires), func() { a.end(errExpired(token)) })
		context.AfterFunc(a.ctx, func() { expiry.Stop() })
	}
	return a
}

func errExpired(token *access.Token) error {
	return fault.New(fault.ErrUnauthorized, "the token %s expired at %s", token.Name, token.Expires.Format(time.RFC3339))
}

// A Caller is a client that has been admitted. It counts as one connection until Leave.
type Caller struct {
	gateway *Gateway
	token   *access.Token // nil for every right
	account *account
	peer    proxy.Peer
	tenant  string
	leave   sync.Once
}

// Admit lets in the bearer of a token. It fills in the peer's Token.
func (g *Gateway) Admit(peer proxy.Peer, secret string) (*Caller, error) {
	hash := access.HashOf(secret)
	return g.admit(peer, func(tx *commit.Tx) (*access.Token, error) {
		token := tx.State().TokenWith(hash)
		switch {
		case secret == "":
			return nil, fault.New(fault.ErrUnauthorized, "the token is empty")
		case token == nil:
			return nil, fault.New(fault.ErrUnauthorized, "the token is unknown, or has been revoked")
		case token.Expired(time.Now()):
			return token, errExpired(token)
		}
		return token, nil
	})
}

// AdmitOwner lets in a client that its front has found to have every right.
func (g *Gateway) AdmitOwner(peer proxy.Peer) (*Caller, error) {
	return g.admit(peer, func(*commit.Tx) (*access.Token, error) { return nil, nil })
}

// Twin admits the same client a second time, for something that is to outlast this Caller.
func (c *Caller) Twin() (*Caller, error) {
	return c.gateway.admit(c.peer, func(*commit.Tx) (*access.Token, error) { return c.token, context.Cause(c.Context()) })
}

// admit opens the account under the store's lock, so that a revocation or a Close comes either before it or finds it.
func (g *Gateway) admit(peer proxy.Peer, identify func(*commit.Tx) (*access.Token, error)) (*Caller, error) {
	c := &Caller{gateway: g, peer: peer, tenant: g.catalog.Tenant()}
	err := g.db.View(context.Background(), func(tx *commit.Tx) (err error) {
		c.token, err = identify(tx)
		if c.token != nil {
			c.peer.Token = c.token.Name
		}
		if err != nil {
			return err
		}
		c.account, err = g.connect(c.token)
		return err
	})
	switch {
	case errors.Is(err, fault.ErrUnauthorized):
		return nil, c.Refuse(Unauthorized, err)
	case errors.Is(err, fault.ErrBusy):
		return nil, c.Refuse(OverLimit, err)
	case err != nil:
		return nil, err
	}
	return c, nil
}

func (g *Gateway) connect(token *access.Token) (*account, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.accounts[token]
	switch {
	case g.connections >= limit.Connections:
		return nil, fault.New(fault.ErrBusy, "the server has %d connections of clients, which is the limit", limit.Connections)
	case a == nil:
		a = newAccount(token)
		g.accounts[token] = a
	case token != nil && a.connections >= limit.TokenConnections:
		return nil, fault.New(fault.ErrBusy, "the token %s has %d connections, which is the limit", token.Name, limit.TokenConnections)
	}
	g.connections++
	a.connections++
	return a, nil
}

// Leave may be called again.
func (c *Caller) Leave() {
	c.leave.Do(func() {
		g := c.gateway
		g.mu.Lock()
		defer g.mu.Unlock()
		g.connections--
		c.account.connections--
		if c.account.connections == 0 {
			c.account.end(nil)
			delete(g.accounts, c.token)
		}
	})
}

// Context ends when the token is revoked or expires, or when the store closes. Its cause says which.
func (c *Caller) Context() context.Context { return c.account.ctx }

// Token returns nil for a caller that has every right. The result stays the same for as long as the token lasts.
func (c *Caller) Token() *access.Token { return c.token }

// Introduce takes what a client says of itself before its first request. An empty tenant is the store's.
func (c *Caller) Introduce(tenant, process string) error {
	c.tenant = cmp.Or(tenant, c.tenant)
	// With the token's name in it, no client can pass for one that has another token.
	c.peer.Process = c.peer.Token + "/" + process
	return cmp.Or(name.Check("Tenant", c.tenant), name.Check("the client's name", process))
}

// Reserve comes before that much of a request is read into memory. Release must follow, unless it refuses.
func (c *Caller) Reserve(bytes int) error {
	c.gateway.mu.Lock()
	fits := c.account.bytes+bytes <= limit.TokenBytes
	if fits {
		c.account.bytes += bytes
	}
	c.gateway.mu.Unlock()
	if fits {
		return nil
	}
	return c.Refuse(OverLimit, fault.New(fault.ErrBusy, "the clients of one token may have %d MiB of requests under way", limit.TokenBytes>>20))
}

// Release undoes Reserve.
func (c *Caller) Release(bytes int) {
	c.gateway.mu.Lock()
	defer c.gateway.mu.Unlock()
	c.account.bytes -= bytes
}

// AddHandle comes before a producer or a consumer of one partition is opened. DropHandle must follow, unless it refuses.
func (c *Caller) AddHandle() error {
	c.gateway.mu.Lock()
	fits := c.account.handles < limit.TokenHandles
	if fits {
		c.account.handles++
	}
	c.gateway.mu.Unlock()
	if fits {
		return nil
	}
	return c.Refuse(OverLimit, fault.New(fault.ErrTooLarge, "the clients of one token may have %d producers and consumers, counted by partition", limit.TokenHandles))
}

// DropHandle undoes AddHandle.
func (c *Caller) DropHandle() {
	c.gateway.mu.Lock()
	defer c.gateway.mu.Unlock()
	c.account.handles--
}

// Refuse is [Gateway.Refuse] for this caller.
func (c *Caller) Refuse(why Reason, err error) error { return c.gateway.Refuse(why, c.peer, err) }

var (
	// aboutTheRequest are the kinds of error that name nothing but what the caller has named.
	aboutTheRequest = []error{
		fault.ErrUnauthorized, fault.ErrForbidden, fault.ErrNotFound, fault.ErrInvalid, fault.ErrTooLarge,
		fault.ErrBusy, fault.ErrBacklogFull, fault.ErrSchema, fault.ErrClosed, ingest.ErrSuperseded, fanout.ErrRanges, fanout.ErrInDoubt,
		context.Canceled, context.DeadlineExceeded,
	}
	// aboutTheStore are those whose text may name its directory, or whichever topic met the trouble first.
	aboutTheStore = []error{fault.ErrDiskFull, fault.ErrCorrupt, fault.ErrReadOnly, fault.ErrLocked}

	errStoreFailed = errors.New("brock: the store has failed; the server's log says why")
)

// Censor returns an error as the caller may see it. The bearer of a token learns only the kind of one that is about the store.
func (c *Caller) Censor(err error) error {
	if err == nil || c.token == nil {
		return err
	}
	isKind := func(kind error) bool { return errors.Is(err, kind) }
	if i := slices.IndexFunc(aboutTheStore, isKind); i >= 0 {
		return fault.New(aboutTheStore[i], "the server's log says more")
	}
	if fault.IsAny(err, aboutTheRequest...) {
		return err
	}
	return errStoreFailed
}
