package trigger

import (
	"cmp"
	"slices"
	"sync"
)

// Status describes a trigger. The counters run from [Open].
type Status struct {
	Trigger
	// Running says that its subscriber is attached, perhaps as a standby. It stays attached while its
	// subscription is paused, which [brock.SubscriptionStats] shows.
	Running bool `json:"running"`
	// Error says why it cannot run: its function or back end is absent, or its subscriber failed.
	Error string `json:"error"`
	// Delivered counts the events whose call succeeded.
	Delivered int64 `json:"delivered"`
	// Retries counts the calls that failed and were given another.
	Retries int64 `json:"retries"`
	// Failed counts the events that used up their attempts.
	Failed int64 `json:"failed"`
	// Responses counts those published to ResponseTopic.
	Responses int64 `json:"responses"`
	// ResponsesDropped counts those that were too large, broken off or refused.
	ResponsesDropped int64 `json:"responsesDropped"`
	// HeadersOmitted counts the calls of a URL whose headers had no room for the event's key or for some of its properties.
	HeadersOmitted int64 `json:"headersOmitted"`
}

// List describes every trigger, sorted by namespace and then name. Function is as it was
// given, with any credentials in its URL.
func (m *Manager) List() []Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := make([]Status, 0, len(m.triggers))
	for _, b := range m.triggers {
		list = append(list, b.snapshot())
	}
	slices.SortFunc(list, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// A tracker keeps a trigger's Status. It passes from one binding to the next, so that an Update keeps the counters.
type tracker struct {
	mu     sync.Mutex
	status Status
}

func (t *tracker) update(change func(*Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
}

func (t *tracker) snapshot() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status
}
