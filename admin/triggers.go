package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/trigger"
)

func errNoTriggers() error {
	return invalid("this service runs no triggers: its admin.Options has no Triggers")
}

func (s *server) triggers(c *call) error {
	var list []trigger.Status
	if s.opts.Triggers != nil {
		list = s.opts.Triggers.List()
	}
	return reply(c, mapped(list, func(t trigger.Status) api.TriggerStatus {
		t.Function = redacted(t.Function)
		return api.TriggerStatus{Status: t, Timeout: api.Duration(t.Timeout), Paused: isPaused(c.ctx, s.log, t.Trigger)}
	}), nil)
}

// isPaused reports whether a trigger's subscription is. Only one on the Log can be.
func isPaused(ctx context.Context, log *brock.Log, t trigger.Trigger) bool {
	if !isStatestore(t.MQType) {
		return false
	}
	sub, _, _ := lookupSubscription(ctx, log, t.Namespace+"/"+t.Topic, t.Name) // One that cannot be found is not paused.
	return sub.Paused
}

// redacted hides the parts of a URL that may hold a credential.
func redacted(function string) string {
	const hidden = "xxxxx"
	u, err := url.Parse(function)
	if err != nil || u.Host == "" {
		return function
	}
	if u.User != nil {
		u.User = url.User(hidden)
	}
	if u.RawQuery != "" {
		u.RawQuery = hidden
	}
	return u.String()
}

func (s *server) createTrigger(c *call) error {
	if s.opts.Triggers == nil {
		return errNoTriggers()
	}
	t, err := decode[api.Trigger](c)
	if err != nil {
		return err
	}
	t.Trigger.Timeout = time.Duration(t.Timeout)
	return s.opts.Triggers.Create(c.ctx, t.Trigger)
}

func (s *server) updateTrigger(c *call) error {
	if s.opts.Triggers == nil {
		return errNoTriggers()
	}
	change, err := decode[api.TriggerChange](c)
	if err != nil {
		return err
	}
	namespace, wanted := cmp.Or(c.query.Get("namespace"), name.DefaultNamespace), c.query.Get("name")
	s.updatingTrigger.Lock()
	defer s.updatingTrigger.Unlock()
	for _, t := range s.opts.Triggers.List() {
		if t.Namespace == namespace && t.Name == wanted {
			return s.opts.Triggers.Update(c.ctx, change.Applied(t.Trigger))
		}
	}
	return fmt.Errorf("%w: there is no trigger %.80q in namespace %.80q", brock.ErrNotFound, wanted, namespace)
}

func (s *server) deleteTrigger(c *call) error {
	if s.opts.Triggers == nil {
		return errNoTriggers()
	}
	return s.opts.Triggers.Delete(c.ctx, c.query.Get("namespace"), c.query.Get("name"))
}
