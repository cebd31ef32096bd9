package api

import (
	"context"
	"net/url"
	"time"
)

// Overview answers GetOverview. Its size does not grow with the number of topics.
type Overview struct {
	// Time is the server's. AsOf is when all but Open was gathered, which for a large store is some seconds earlier.
	Time time.Time `json:"time"`
	AsOf time.Time `json:"asOf"`
	// PollAfter is how long to wait before asking again, in milliseconds, so as to cost the service little.
	PollAfter int64  `json:"pollAfter"`
	Tenant    string `json:"tenant"`
	ReadOnly  bool   `json:"readOnly"`
	Totals    Totals `json:"totals"`

	// Problems has the most harmful, in order, and ProblemCount counts all.
	Problems     []Problem `json:"problems"`
	ProblemCount int       `json:"problemCount"`
	// Topics has the first that match the filter, and MatchCount counts all that do.
	Topics     []TopicSummary `json:"topics"`
	MatchCount int            `json:"matchCount"`
	// Triggers has those that do not run first, and TriggerCount counts all.
	Triggers     []TriggerStatus `json:"triggers"`
	TriggerCount int             `json:"triggerCount"`

	// Open is the topic that was asked for, if it exists and can be read.
	Open *Topic `json:"open,omitempty"`
}

// Totals sums up a store.
type Totals struct {
	Topics        int    `json:"topics"`
	Subscriptions int    `json:"subscriptions"`
	Published     uint64 `json:"published"`
	Delivered     int64  `json:"delivered"`
	Backlog       int64  `json:"backlog"`
	DeadLetters   int64  `json:"deadLetters"`
	// DeadLettered counts those ever made by the subscriptions that exist.
	DeadLettered int64 `json:"deadLettered"`
	DiskBytes    int64 `json:"diskBytes"`
	// FreeBytes is -1 if it is not known.
	FreeBytes int64 `json:"freeBytes"`
	// ReplicaLag is in milliseconds, and absent if the store is not replicated.
	ReplicaLag *int64 `json:"replicaLag,omitempty"`
}

// TopicSummary is what a list of topics shows of one.
type TopicSummary struct {
	Name             string `json:"name"`
	Published        uint64 `json:"published"`
	Backlog          int64  `json:"backlog,omitempty"`
	DeadLetters      int64  `json:"deadLetters,omitempty"`
	HoldsDeadLetters bool   `json:"holdsDeadLetters,omitempty"`
	// Harm is the worst of the topic and its subscriptions.
	Harm Harm `json:"harm,omitempty"`
	// Subscriptions has the first few whose names match the filter, if there is one.
	Subscriptions []string `json:"subscriptions,omitempty"`
}

// A Problem is something that needs an operator's attention.
type Problem struct {
	Harm Harm `json:"harm"`
	// Title names it, and is unique within an Overview.
	Title string `json:"title"`
	// What says what is happening, and Remedy what to do. Commands in them stand between backticks.
	What   string `json:"what"`
	Remedy string `json:"remedy"`
	// Detail is the text of an error, which may be anything.
	Detail Text `json:"detail,omitempty"`

	// These say where it is, as far as they apply. KeptOn is a dead-letter topic.
	Topic        string `json:"topic,omitempty"`
	Subscription string `json:"subscription,omitempty"`
	KeptOn       string `json:"keptOn,omitempty"`
	State        string `json:"state,omitempty"`
	DeadLetters  int64  `json:"deadLetters,omitempty"`
}

// Overview sums up the store, with the topics that match a filter, and all of one topic. Both may be empty.
func (c *Client) Overview(ctx context.Context, filter, topic string) (Overview, error) {
	return call[Overview](ctx, c, request{GetOverview, url.Values{"filter": {filter}, "topic": {topic}}, nil})
}
