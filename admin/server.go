package admin

import (
	"fmt"
	"net/http"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

type server struct {
	log    *brock.Log
	opts   Options
	guard  *guard // nil on the socket, which the file's mode guards
	routes map[api.Route]func(*call) error
}

func newServer(log *brock.Log, opts Options, g *guard) (http.Handler, error) {
	if log == nil {
		return nil, fmt.Errorf("%w: the Log is nil", brock.ErrInvalid)
	}
	s := &server{log: log, opts: opts, guard: g}
	metrics, err := metricsHandler(NewCollector(log, opts.Triggers))
	if err != nil {
		return nil, err
	}
	s.routes = map[api.Route]func(*call) error{
		api.GetStats:           s.stats,
		api.GetTopic:           s.topic,
		api.ConfigureTopic:     s.configureTopic,
		api.DeleteTopic:        s.deleteTopic,
		api.Compact:            s.onTopic(compact),
		api.Publish:            s.publish,
		api.Read:               s.onTopic(read),
		api.Peek:               s.onTopic(peek),
		api.Tail:               s.onTopic(s.tail),
		api.Seek:               s.onTopic(seek),
		api.DeleteSubscription: s.onTopic(deleteSubscription),
		api.DeadLetters:        s.onTopic(deadLetters),
		api.Redrive:            s.onTopic(redrive),
		api.Discard:            s.onTopic(discard),
		api.Schemas:            s.onTopic(schemas),
		api.RegisterSchema:     s.registerSchema,
		api.Reap:               s.reap,
		api.Verify:             s.verify,
		api.Backup:             s.backup,
		api.Triggers:           s.triggers,
		api.CreateTrigger:      s.createTrigger,
		api.DeleteTrigger:      s.deleteTrigger,
		api.Metrics:            metrics,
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
	c.finish(s.serve(c, route))
}

func (s *server) serve(c *call, route api.Route) error {
	if err := checkSite(c.r); err != nil {
		return err
	}
	digest, err := s.guard.admit(c.r, route)
	if err != nil {
		return err
	}
	handle, limit := s.routes[route], int64(api.MaxBody)
	switch {
	case handle == nil:
		return fmt.Errorf("%w: there is no route %.10s %.80q", brock.ErrNotFound, route.Method, route.Path)
	case s.opts.ReadOnly && route.Method != http.MethodGet:
		return fmt.Errorf("%w: this admin handler is read-only", api.ErrForbidden)
	case route == api.Publish:
		limit = api.MaxPublishBody
	}
	if err := c.receive(limit); err != nil {
		return err
	}
	if s.guard != nil && api.Digest(c.body) != digest {
		return fmt.Errorf("%w: the body is not the one that was signed", api.ErrUnauthorized)
	}
	return handle(c)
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
