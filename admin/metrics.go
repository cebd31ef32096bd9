package admin

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

// A metric is read from a T. Those whose names end in _total are counters.
type metric[T any] struct {
	name, help string
	value      func(*T) float64
}

var storeMetrics = []metric[brock.Stats]{
	{"disk_bytes", "Space that the store takes.", func(s *brock.Stats) float64 { return float64(s.DiskBytes) }},
	{"waiting_writes", "Writes that wait for the disk to catch up.", func(s *brock.Stats) float64 { return float64(s.WaitingWrites) }},
	{"write_wait_seconds_total", "Time that writes have waited for the disk to catch up.", func(s *brock.Stats) float64 { return s.WriteWait.Seconds() }},
	{"upkeep_rest_seconds_total", "Time that upkeep has rested, so as not to slow commits.", func(s *brock.Stats) float64 { return s.UpkeepRest.Seconds() }},
	{"upkeep_postponed", "1 while disk space or memory cannot be given back.", func(s *brock.Stats) float64 { return truth(s.UpkeepPostponed != nil) }},
	{"writable", "1 while the store accepts publishes: it has not stopped, and its disk is not full.", func(s *brock.Stats) float64 {
		return truth(s.Err == nil && s.DiskFull == nil)
	}},
	{"disk_full", "1 while publishes are refused for want of space.", func(s *brock.Stats) float64 { return truth(s.DiskFull != nil) }},
}

var replicaMetrics = []metric[brock.ReplicaStats]{
	{"replica_lag_seconds", "Age of the oldest commit that a restore would lack.", func(r *brock.ReplicaStats) float64 { return r.Lag.Seconds() }},
	{"replica_failing", "1 while uploads fail, or once replication has stopped with an error.", func(r *brock.ReplicaStats) float64 { return truth(r.Err != nil) }},
}

var topicMetrics = []metric[brock.TopicStats]{
	{"published_total", "Messages stored.", func(t *brock.TopicStats) float64 { return float64(published(t)) }},
	{"retained_messages", "Messages held.", func(t *brock.TopicStats) float64 { return float64(t.Retained) }},
	{"retained_bytes", "Size of the messages held.", func(t *brock.TopicStats) float64 { return float64(t.RetainedBytes) }},
	{"topic_full", "1 while the topic is at its cap, and refuses publishes.", func(t *brock.TopicStats) float64 { return truth(t.Room == 0) }},
	{"scheduled_messages", "Messages that wait for their time.", func(t *brock.TopicStats) float64 { return float64(t.Scheduled) }},
	{"schedules_waiting", "1 while messages that are due cannot enter the topic.", func(t *brock.TopicStats) float64 { return truth(t.SchedulesWaiting != "") }},
}

type subscription = brock.SubscriptionStats

var subscriptionMetrics = []metric[subscription]{
	{"delivered_total", "Attempts handed to consumers.", func(s *subscription) float64 { return float64(s.Delivered) }},
	{"retries_total", "Failed attempts that got another.", func(s *subscription) float64 { return float64(s.Retries) }},
	{"dead_lettered_total", "Messages that used up their attempts.", func(s *subscription) float64 { return float64(s.DeadLettered) }},
	{"gap_events_total", "Messages trimmed before they were acked.", func(s *subscription) float64 { return float64(s.Gap) }},
	{"lag_messages", "Unacked messages.", func(s *subscription) float64 { return float64(s.Backlog) }},
	{"in_flight_messages", "Messages that consumers hold.", func(s *subscription) float64 { return float64(s.InFlight) }},
	{"failing_messages", "Unacked messages that have failed an attempt.", func(s *subscription) float64 { return float64(s.Failing) }},
	{"overdue_messages", "Attempts that have timed out under a handler that has not returned.", func(s *subscription) float64 { return float64(s.Overdue) }},
	{"blocked_messages", "Messages whose emits wait for room.", func(s *subscription) float64 { return float64(s.Blocked) }},
	{"held_back_messages", "Messages that wait behind an earlier one with their key.", func(s *subscription) float64 { return float64(s.HeldBack) }},
	{"suspect_messages", "Messages suspected of killing the process.", func(s *subscription) float64 { return float64(s.Suspects) }},
	{"snoozed_messages", "Messages that a handler has put off.", func(s *subscription) float64 { return float64(s.Snoozed) }},
	{"paused", "1 while the subscription is paused.", func(s *subscription) float64 { return truth(s.Paused) }},
	{"throttled", "1 while messages wait for a rate limit, or because batches keep failing.", func(s *subscription) float64 { return truth(s.Throttled) }},
	{"dead_letters", "Dead letters that nobody has dealt with.", func(s *subscription) float64 { return float64(s.DeadLetters) }},
	{"consumers", "Consumers attached.", func(s *subscription) float64 { return float64(s.Consumers) }},
	{"stalled", "1 while the backstops apply to the subscription.", func(s *subscription) float64 { return truth(s.Stalled) }},
	{"oldest_unacked_age_seconds", "Time since the oldest unacked message was published, or 0.", func(s *subscription) float64 {
		if s.OldestUnacked.IsZero() {
			return 0
		}
		return max(time.Since(s.OldestUnacked).Seconds(), 0)
	}},
	{"last_failure_timestamp_seconds", "When the last attempt failed, or 0.", func(s *subscription) float64 {
		if s.LastFailureAt.IsZero() {
			return 0
		}
		return float64(s.LastFailureAt.Unix())
	}},
}

var triggerMetrics = []metric[api.TriggerStatus]{
	{"trigger_running", "1 while the trigger is attached to its topic.", func(t *api.TriggerStatus) float64 { return truth(t.Running) }},
	{"trigger_paused", "1 while the trigger's subscription is paused.", func(t *api.TriggerStatus) float64 { return truth(t.Paused) }},
	{"trigger_delivered_total", "Events that the function accepted.", func(t *api.TriggerStatus) float64 { return float64(t.Delivered) }},
	{"trigger_retries_total", "Failed calls that got another.", func(t *api.TriggerStatus) float64 { return float64(t.Retries) }},
	{"trigger_error_topic_total", "Events that went to the error topic.", func(t *api.TriggerStatus) float64 { return float64(t.Failed) }},
	{"trigger_response_topic_total", "Responses published.", func(t *api.TriggerStatus) float64 { return float64(t.Responses) }},
	{"trigger_responses_dropped_total", "Responses too large or refused.", func(t *api.TriggerStatus) float64 { return float64(t.ResponsesDropped) }},
	{"trigger_headers_omitted_total", "Calls whose headers had no room for some of the event.", func(t *api.TriggerStatus) float64 { return float64(t.HeadersOmitted) }},
}

var egressMetrics = []metric[trigger.EgressStatus]{
	{"egress_sent_total", "Messages that the broker confirmed.", func(e *trigger.EgressStatus) float64 { return float64(e.Sent) }},
	{"egress_failures_total", "Publishes to the broker that failed.", func(e *trigger.EgressStatus) float64 { return float64(e.Failures) }},
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// A family is metrics that share their labels.
type family[T any] struct {
	metrics []metric[T]
	descs   []*prometheus.Desc
}

func newFamily[T any](metrics []metric[T], labels ...string) family[T] {
	return family[T]{metrics, mapped(metrics, func(m metric[T]) *prometheus.Desc {
		return prometheus.NewDesc("brock_"+m.name, m.help, labels, nil)
	})}
}

func (f family[T]) collect(out chan<- prometheus.Metric, from *T, labels ...string) {
	for i, m := range f.metrics {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(m.name, "_total") {
			kind = prometheus.CounterValue
		}
		out <- sample(f.descs[i], kind, m.value(from), labels...)
	}
}

func sample(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) prometheus.Metric {
	m, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}
