package admin

import (
	"net/url"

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
	return reply(c, mapped(list, func(t trigger.Status) trigger.Status {
		t.Function = redacted(t.Function)
		return t
	}), nil)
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
	t, err := decode[trigger.Trigger](c)
	if err != nil {
		return err
	}
	return s.opts.Triggers.Create(c.ctx, t)
}

func (s *server) deleteTrigger(c *call) error {
	if s.opts.Triggers == nil {
		return errNoTriggers()
	}
	return s.opts.Triggers.Delete(c.ctx, c.query.Get("namespace"), c.query.Get("name"))
}
