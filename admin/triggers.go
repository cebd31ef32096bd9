package admin

import (
	"cmp"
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
	if s.opts.Triggers == nil {
		return reply(c, []api.TriggerStatus{}, nil)
	}
	return reply(c, triggerStatuses(s.opts.Triggers, s.log.Options().Tenant, s.log.Stats().Topics), nil)
}

// triggerStatuses takes from the topics which triggers are paused. manager may be nil.
func triggerStatuses(manager *trigger.Manager, tenant string, topics []brock.TopicStats) []api.TriggerStatus {
	var list []trigger.Status
	if manager != nil {
		list = manager.List()
	}
	return mapped(list, func(t trigger.Status) api.TriggerStatus {
		t.Function = redacted(t.Function)
		status := api.TriggerStatus{Status: t, Timeout: api.Duration(t.Timeout)}
		// Only a subscription on the Log can be paused.
		if i, exists := findTopic(topics, tenant+"/"+t.Namespace+"/"+t.Topic); exists && isStatestore(t.MQType) {
			sub, _ := findSubscription(topics[i], t.Name)
			status.Paused = sub.Paused
		}
		return status
	})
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
