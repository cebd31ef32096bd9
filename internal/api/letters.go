package api

import (
	"context"
	"iter"
	"net/url"
)

// DeadRecord is [brock.DeadRecord]. Its own ID is the one to redrive or discard.
type DeadRecord struct {
	Record
	Topic        string `json:"topic"`
	OriginTopic  string `json:"originTopic"`
	OriginID     ID     `json:"originId"`
	Subscription string `json:"subscription"`
	Attempts     int    `json:"attempts"`
	Cause        Text   `json:"cause"`
	// OriginDeleted says that OriginTopic has been deleted since, even if another has its name now.
	OriginDeleted bool `json:"originDeleted,omitempty"`
	Redrivable    bool `json:"redrivable"`
	// Cursor, as the parameter after, has a listing go on behind this letter.
	Cursor string `json:"cursor"`
}

// LetterList is [brock.DeadLetterList], with the names of a [LetterFilter].
type LetterList struct {
	Topic        string `json:"topic,omitempty"`
	Subscription string `json:"subscription"`
	KeptOn       string `json:"keptOn"`
	Count        int64  `json:"count"`
	Redrivable   bool   `json:"redrivable"`
}

// A Search matches the messages that meet all of its fields that are set.
type Search struct {
	// Key is the whole key. The others are looked for anywhere in their text, in any case.
	Key         Text `json:"key,omitempty"`
	KeyContains Text `json:"keyContains,omitempty"`
	Payload     Text `json:"payload,omitempty"`
}

// A LetterFilter matches the dead letters that meet all of its fields that are set.
type LetterFilter struct {
	// Topic is where they failed, and KeptOn is the dead-letter topic.
	Topic        string `json:"topic,omitempty"`
	Subscription string `json:"subscription,omitempty"`
	KeptOn       string `json:"keptOn,omitempty"`
	// TopicDeleted keeps to the letters that failed on a topic which has been deleted since.
	TopicDeleted bool `json:"topicDeleted,omitempty"`
	Search
	// Cause is looked for anywhere in the cause, in any case.
	Cause Text `json:"cause,omitempty"`
	// Group is the Pattern of a [CauseGroup].
	Group string `json:"group,omitempty"`
}

// LetterFilterParams are the names of a [LetterFilter]'s fields in a query.
func LetterFilterParams() []string {
	return []string{"topic", "subscription", "keptOn", "topicDeleted", "key", "keyContains", "payload", "cause", "group"}
}

// query leaves out what is not set, so that a service with an older brock takes the filters that it knows.
func (f LetterFilter) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{
		"topic": f.Topic, "subscription": f.Subscription, "keptOn": f.KeptOn,
		"key": string(f.Key), "keyContains": string(f.KeyContains), "payload": string(f.Payload),
		"cause": string(f.Cause), "group": f.Group,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if f.TopicDeleted {
		query.Set("topicDeleted", "true")
	}
	return query
}

// A LetterID names one dead letter in the whole store, by its dead-letter topic and its place there.
type LetterID struct {
	KeptOn string `json:"keptOn"`
	ID
}

// Survey answers Causes.
type Survey struct {
	// Count is how many letters match, and Redrivable how many of those have a subscription to go back to.
	Count      int64 `json:"count"`
	Redrivable int64 `json:"redrivable"`
	// Groups has the largest, in order. Others counts the letters that are in none of them.
	Groups []CauseGroup `json:"groups"`
	Others int64        `json:"others"`
	// Through has the last match in each partition. With it, [Letters] takes in none that came after the survey.
	Through []LetterID `json:"through"`
}

// A CauseGroup is the letters whose causes differ only in numbers and IDs.
type CauseGroup struct {
	Pattern string `json:"pattern"`
	// Label is the start of the cause if that is the same for all, and otherwise the Pattern.
	Label string `json:"label"`
	Count int64  `json:"count"`
}

// Letters is the body of Redrive and Discard. It has one of IDs, All, Letters and Matching.
type Letters struct {
	// IDs and All are of the subscription that the query names.
	IDs []ID `json:"ids,omitempty"`
	All bool `json:"all,omitempty"`

	Letters []LetterID `json:"letters,omitempty"`

	// Matching needs the Through of its [Survey]. It takes in the letters up to there, less those in Except.
	Matching *LetterFilter `json:"matching,omitempty"`
	Through  []LetterID    `json:"through,omitempty"`
	Except   []LetterID    `json:"except,omitempty"`
}

// FindLetters yields the first dead letters that match, or all if limit is negative. after is a letter's Cursor, or empty.
func (c *Client) FindLetters(ctx context.Context, filter LetterFilter, after string, limit int, v View) iter.Seq2[DeadRecord, error] {
	query := v.in(filter.query(), limit)
	if after != "" {
		query.Set("after", after)
	}
	return stream[DeadRecord](ctx, c, request{DeadLetters, query, nil}, nil)
}

// Causes counts the dead letters that match, by cause. report may be nil.
func (c *Client) Causes(ctx context.Context, filter LetterFilter, report func(Progress)) (Survey, error) {
	query := filter.query()
	query.Set("progress", "true")
	return outcome[Survey](ctx, c, request{Causes, query, nil}, report)
}

// Redrive gives dead letters back, and counts them. topic and subscription are only for IDs and All.
func (c *Client) Redrive(ctx context.Context, topic, subscription string, which Letters) (Count, error) {
	return call[Count](ctx, c, request{Redrive, LetterFilter{Topic: topic, Subscription: subscription}.query(), which})
}

// Discard takes dead letters off the list, and counts them. topic and subscription are only for IDs and All.
func (c *Client) Discard(ctx context.Context, topic, subscription string, which Letters) (Count, error) {
	return call[Count](ctx, c, request{Discard, LetterFilter{Topic: topic, Subscription: subscription}.query(), which})
}
