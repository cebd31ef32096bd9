package admin

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/poll"
)

type server struct {
	log    *brock.Log
	opts   Options
	guard  *guard // It is nil on the socket, where the file's mode limits access.
	routes map[api.Route]endpoint

	gateway *gateway.Gateway
	pollers poll.Set
	stop    context.Context // ends the streams and the long polls
	streams sync.RWMutex    // each stream holds it for reading

	digests digestCache

	updatingNamespace    sync.Mutex // keeps two changes from starting with the same settings
	updatingTrigger      sync.Mutex // does the same
	creatingSubscription sync.Mutex // keeps two requests from both finding that it is missing
}

func newServer(stop context.Context, log *brock.Log, opts Options, g *guard) (*server, error) {
	if log == nil {
		return nil, fmt.Errorf("%w: the Log is nil", brock.ErrInvalid)
	}
	s := &server{log: log, opts: opts, guard: g, gateway: gatewayOf(log), stop: stop}
	metrics, err := metricsHandler(NewCollector(log, opts.Triggers))
	if err != nil {
		return nil, err
	}
	s.routes = map[api.Route]endpoint{
		api.GetStats:           takes(s.stats),
		api.GetOverview:        takes(s.overview, "filter", "topic"),
		api.Namespaces:         takes(s.namespaces),
		api.GetNamespace:       takes(s.namespace, "namespace"),
		api.UpdateNamespace:    takes(s.updateNamespace, "namespace"),
		api.GetTopic:           takes(s.topic, "topic", "prospect"),
		api.ConfigureTopic:     takes(s.configureTopic, "topic"),
		api.UpdateTopic:        takes(s.updateTopic, "topic"),
		api.DeleteTopic:        takes(s.deleteTopic, "topic"),
		api.Compact:            takes(s.onTopic(compact), "topic"),
		api.Publish:            takes(s.publish, "topic"),
		api.Read:               takes(s.onTopic(read), "topic", "seq", "time", "partition", "after", "compacted", "key", "keyContains", "payload", "limit", "progress", "json", "cut"),
		api.Peek:               takes(s.onTopic(peek), "topic", "limit", "json", "cut"),
		api.Tail:               takes(s.onTopic(s.tail), "topic", "limit", "json", "cut"),
		api.Seek:               takes(s.onTopic(seek), "topic", "subscription", "preview", "pause", "waitingFor"),
		api.Schedules:          takes(s.onTopic(schedules), "topic", "limit", "json", "cut"),
		api.Unschedule:         takes(s.onTopic(unschedule), "topic"),
		api.CreateSubscription: takes(s.createSubscription, "topic", "subscription"),
		api.Pause:              takes(s.onTopic(pause), "topic", "subscription"),
		api.Resume:             takes(s.onTopic(resume), "topic", "subscription"),
		api.DeleteSubscription: takes(s.onTopic(deleteSubscription), "topic", "subscription"),
		api.Holdups:            takes(s.onTopic(holdups), "topic", "subscription", "limit", "json", "cut"),
		api.DeadLetters:        takes(s.deadLetters, append(api.LetterFilterParams(), "from", "after", "limit", "progress", "json", "cut")...),
		api.Causes:             takes(s.causes, append(api.LetterFilterParams(), "progress")...),
		api.Redrive:            takes(s.settle(redrive), "topic", "subscription"),
		api.Discard:            takes(s.settle(discard), "topic", "subscription"),
		api.Schemas:            takes(s.onTopic(schemas), "topic"),
		api.RegisterSchema:     takes(s.registerSchema, "topic"),
		api.Reap:               takes(s.reap),
		api.Scrub:              takes(s.scrub),
		api.Verify:             takes(s.verify),
		api.Backup:             takes(s.backup),
		api.Triggers:           takes(s.triggers),
		api.CreateTrigger:      takes(s.createTrigger),
		api.UpdateTrigger:      takes(s.updateTrigger, "namespace", "name"),
		api.DeleteTrigger:      takes(s.deleteTrigger, "namespace", "name"),
		api.Tokens:             takes(s.tokens),
		api.CreateToken:        takes(s.createToken),
		api.RevokeToken:        takes(s.revokeToken, "name"),
		api.Receive:            takes(s.receive, "topic", "subscription", "consumer", "limit", "wait", "json"),
		api.Ack:                takes(s.ack, "receipt"),
		api.Nack:               takes(s.onLease(nack), "receipt", "cause", "retryAfter", "permanent"),
		api.Snooze:             takes(s.onLease(snooze), "receipt", "for"),
		api.Extend:             takes(s.onLease(extend), "receipt"),
		api.Stream:             takes(s.stream),
		api.Metrics:            {handle: metrics, ignoresQuery: true},
	}
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	route := api.RouteOf(r)
	if servePage(w, r, route) {
		return
	}
	c := &call{w: w, r: r, ctx: r.Context()}
	c.expectBody()
	defer c.leave()
	c.finish(s.serve(c, route))
}

func (s *server) serve(c *call, route api.Route) error {
	if err := checkSite(c.r); err != nil {
		return err
	}
	if err := s.admit(c, route); err != nil {
		return err
	}
	if c.caller != nil {
		return c.asCaller(func() error { return s.dispatch(c, route) })
	}
	return s.dispatch(c, route)
}

func (s *server) dispatch(c *call, route api.Route) error {
	e, exists := s.routes[route]
	switch {
	case !exists:
		return fmt.Errorf("%w: there is no route %.10s %.80q", brock.ErrNotFound, route.Method, route.Path)
	case s.opts.ReadOnly && route.Changes():
		return fmt.Errorf("%w: this admin handler is read-only", api.ErrForbidden)
	}
	c.endpoint = e
	if err := c.readQuery(); err != nil {
		return err
	}
	if route == api.Publish || route == api.Ack {
		return e.handle(c) // It reads its own body, which may be large, as it arrives.
	}
	if err := c.bufferBody(); err != nil {
		return err
	}
	if route.Changes() && !route.IsForWorkers() {
		defer s.digests.forget()
	}
	return e.handle(c)
}

// onTopic finds the topic that the query names, and never creates it.
func (s *server) onTopic(handle func(*call, *brock.Topic) error) func(*call) error {
	return func(c *call) error {
		topic, err := s.log.LookupTopic(c.ctx, c.query.Get("topic"))
		if err != nil {
			return err
		}
		return handle(c, topic)
	}
}
