package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/url"
	"strconv"
	"time"

	"github.com/brock/brock/trigger"
)

func onTopic(topic string) url.Values { return url.Values{"topic": {topic}} }

func onSubscription(topic, subscription string) url.Values {
	return url.Values{"topic": {topic}, "subscription": {subscription}}
}

// in adds the view's parameters to a query. It also adds the limit, unless that is negative.
func (v View) in(query url.Values, limit int) url.Values {
	if v.JSON {
		query.Set("json", "true")
	}
	if v.Cut > 0 {
		query.Set("cut", strconv.Itoa(v.Cut))
	}
	if limit >= 0 {
		query.Set("limit", strconv.Itoa(limit))
	}
	return query
}

// Stats describes the store and every topic.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	return call[Stats](ctx, c, request{Route: GetStats})
}

// Topic describes a topic that exists.
func (c *Client) Topic(ctx context.Context, topic string) (Topic, error) {
	return call[Topic](ctx, c, request{GetTopic, onTopic(topic), nil})
}

// Prospect describes a topic as it is, or as it would be if it were created now.
func (c *Client) Prospect(ctx context.Context, topic string) (Topic, error) {
	return call[Topic](ctx, c, request{GetTopic, url.Values{"topic": {topic}, "prospect": {"true"}}, nil})
}

// ConfigureTopic replaces all of a topic's config, and creates the topic if need be.
func (c *Client) ConfigureTopic(ctx context.Context, topic string, cfg TopicConfig) (Topic, error) {
	return call[Topic](ctx, c, request{ConfigureTopic, onTopic(topic), cfg})
}

// UpdateTopic changes some of a topic's settings atomically. changes has their values, by their names in a [TopicConfig]'s JSON.
func (c *Client) UpdateTopic(ctx context.Context, topic string, changes map[string]any) (Topic, error) {
	return call[Topic](ctx, c, request{UpdateTopic, onTopic(topic), changes})
}

// DeleteTopic deletes a topic.
func (c *Client) DeleteTopic(ctx context.Context, topic string) error {
	return do(ctx, c, request{DeleteTopic, onTopic(topic), nil})
}

// Compact compacts a topic. report may be nil.
func (c *Client) Compact(ctx context.Context, topic string, report func(Progress)) (Compacted, error) {
	return outcome[Compacted](ctx, c, request{Compact, onTopic(topic), nil}, report)
}

// Publish stores a batch. Even an empty one creates the topic.
func (c *Client) Publish(ctx context.Context, topic string, b Batch) (Published, error) {
	return call[Published](ctx, c, request{Publish, onTopic(topic), b})
}

// Read yields the records from a position up to the head.
func (c *Client) Read(ctx context.Context, topic string, from Position, compacted bool, v View) iter.Seq2[Record, error] {
	query := v.in(onTopic(topic), -1)
	query.Set("compacted", strconv.FormatBool(compacted))
	query.Set("seq", strconv.FormatUint(from.Seq, 10))
	if !from.Time.IsZero() {
		query.Set("time", from.Time.Format(time.RFC3339Nano))
	}
	for _, p := range from.Partitions {
		query.Add("partition", strconv.Itoa(p))
	}
	return stream[Record](ctx, c, request{Read, query, nil}, nil)
}

// ReadKey yields the survivors and the later records that have a key.
func (c *Client) ReadKey(ctx context.Context, topic, key string, v View) iter.Seq2[Record, error] {
	query := v.in(onTopic(topic), -1)
	query.Set("compacted", "true")
	query.Set("key", key)
	return stream[Record](ctx, c, request{Read, query, nil}, nil)
}

// Tail yields what Peek would, and then each new record until ctx ends or the server stops.
func (c *Client) Tail(ctx context.Context, topic string, limit int, v View) iter.Seq2[Record, error] {
	return stream[Record](ctx, c, request{Tail, v.in(onTopic(topic), limit), nil}, nil)
}

// Schedules yields a topic's soonest scheduled messages, or all if limit is negative.
func (c *Client) Schedules(ctx context.Context, topic string, limit int, v View) iter.Seq2[ScheduledMessage, error] {
	return stream[ScheduledMessage](ctx, c, request{Schedules, v.in(onTopic(topic), limit), nil}, nil)
}

// Unschedule cancels scheduled messages, and counts them.
func (c *Client) Unschedule(ctx context.Context, topic string, names []Text) (Count, error) {
	return call[Count](ctx, c, request{Unschedule, onTopic(topic), ScheduleNames{names}})
}

// CreateSubscription creates a subscription and its topic. It leaves one that exists as it is.
func (c *Client) CreateSubscription(ctx context.Context, topic, subscription string, how NewSubscription) (CreatedSubscription, error) {
	return call[CreatedSubscription](ctx, c, request{CreateSubscription, onSubscription(topic, subscription), how})
}

// Pause stops a subscription's deliveries.
func (c *Client) Pause(ctx context.Context, topic, subscription string) error {
	return do(ctx, c, request{Pause, onSubscription(topic, subscription), nil})
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context, topic, subscription string) error {
	return do(ctx, c, request{Resume, onSubscription(topic, subscription), nil})
}

// Seek moves a subscription, and says where it is then.
func (c *Client) Seek(ctx context.Context, topic, subscription string, to Position) (Sought, error) {
	return call[Sought](ctx, c, request{Seek, onSubscription(topic, subscription), to})
}

// Skip moves an ordered subscription past its oldest unacked message of a partition, and pauses it for that if need be.
func (c *Client) Skip(ctx context.Context, topic, subscription string, id ID) (Sought, error) {
	query := onSubscription(topic, subscription)
	query.Set("pause", "true")
	query.Set("waitingFor", fmt.Sprintf("%d:%d", id.Partition, id.Seq))
	return call[Sought](ctx, c, request{Seek, query, Position{Seq: id.Seq + 1, Partitions: []int{id.Partition}}})
}

// PreviewSeek says where Seek would move a subscription.
func (c *Client) PreviewSeek(ctx context.Context, topic, subscription string, to Position) (Sought, error) {
	query := onSubscription(topic, subscription)
	query.Set("preview", "true")
	return call[Sought](ctx, c, request{Seek, query, to})
}

// DeleteSubscription deletes a subscription.
func (c *Client) DeleteSubscription(ctx context.Context, topic, subscription string) error {
	return do(ctx, c, request{DeleteSubscription, onSubscription(topic, subscription), nil})
}

// Holdups yields the messages that a subscription may be waiting for, the worst first.
func (c *Client) Holdups(ctx context.Context, topic, subscription string, limit int, v View) iter.Seq2[Holdup, error] {
	return stream[Holdup](ctx, c, request{Holdups, v.in(onSubscription(topic, subscription), limit), nil}, nil)
}

// Namespaces lists those that have a topic or a config.
func (c *Client) Namespaces(ctx context.Context) ([]Namespace, error) {
	return call[[]Namespace](ctx, c, request{Route: Namespaces})
}

// Namespace describes a namespace, even one that is not in use.
func (c *Client) Namespace(ctx context.Context, namespace string) (Namespace, error) {
	return call[Namespace](ctx, c, request{GetNamespace, url.Values{"namespace": {namespace}}, nil})
}

// UpdateNamespace is UpdateTopic for the config that a namespace's topics follow.
func (c *Client) UpdateNamespace(ctx context.Context, namespace string, changes map[string]any) (Namespace, error) {
	return call[Namespace](ctx, c, request{UpdateNamespace, url.Values{"namespace": {namespace}}, changes})
}

// Schemas returns a topic's versions, oldest first.
func (c *Client) Schemas(ctx context.Context, topic string) ([]Schema, error) {
	return call[[]Schema](ctx, c, request{Schemas, onTopic(topic), nil})
}

// RegisterSchema adds a version, and creates the topic if need be.
func (c *Client) RegisterSchema(ctx context.Context, topic, schema string) (Schema, error) {
	return call[Schema](ctx, c, request{RegisterSchema, onTopic(topic), Schema{Schema: schema}})
}

// Reap applies retention once.
func (c *Client) Reap(ctx context.Context) (Reaped, error) {
	return call[Reaped](ctx, c, request{Route: Reap})
}

// Scrub removes from the store's files all that has been deleted. report may be nil.
func (c *Client) Scrub(ctx context.Context, report func(Progress)) error {
	_, err := outcome[struct{}](ctx, c, request{Route: Scrub}, report)
	return err
}

// Verify checks the whole store. report may be nil.
func (c *Client) Verify(ctx context.Context, report func(Progress)) error {
	_, err := outcome[struct{}](ctx, c, request{Route: Verify}, report)
	return err
}

// Backup writes a backup to w, and returns nil only if it is whole.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	resp, err := c.send(ctx, request{Route: Backup})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.Copy(w, resp.Body); err != nil {
		return fmt.Errorf("copying the backup: %w", err)
	}
	result, failure := resp.Trailer.Get(BackupTrailer), new(Error)
	switch {
	case result == "ok":
		return nil
	case json.Unmarshal([]byte(result), failure) == nil:
		return failure
	}
	return cutShort(ctx, fmt.Errorf("it has no %s trailer", BackupTrailer))
}

// Triggers lists the triggers.
func (c *Client) Triggers(ctx context.Context) ([]TriggerStatus, error) {
	return call[[]TriggerStatus](ctx, c, request{Route: Triggers})
}

// CreateTrigger stores a trigger.
func (c *Client) CreateTrigger(ctx context.Context, t trigger.Trigger) error {
	return do(ctx, c, request{CreateTrigger, nil, Trigger{t, Duration(t.Timeout)}})
}

// UpdateTrigger changes some of a trigger's settings.
func (c *Client) UpdateTrigger(ctx context.Context, namespace, name string, change TriggerChange) error {
	return do(ctx, c, request{UpdateTrigger, url.Values{"namespace": {namespace}, "name": {name}}, change})
}

// DeleteTrigger deletes a trigger and its cursor.
func (c *Client) DeleteTrigger(ctx context.Context, namespace, name string) error {
	return do(ctx, c, request{DeleteTrigger, url.Values{"namespace": {namespace}, "name": {name}}, nil})
}
