package admin

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

type collector struct {
	log     *brock.Log
	manager *trigger.Manager

	store         family[brock.Stats]
	topics        family[brock.TopicStats]
	replica       family[brock.ReplicaStats]
	subscriptions family[subscription]
	triggers      family[api.TriggerStatus]
	egress        family[trigger.EgressStatus]

	// These do not have exactly one sample for each member of a family.
	trimmed, refused, free, kept, commits, handlers, connections, turnedAway *prometheus.Desc
}

// NewCollector returns the metrics of /metrics, for a service's own registry. It
// reads them at each scrape, and registers nothing itself. triggers may be nil.
// Subscriptions that are not durable are left out, as their names come and go.
func NewCollector(log *brock.Log, triggers *trigger.Manager) prometheus.Collector {
	return &collector{
		log: log, manager: triggers,
		store:         newFamily(storeMetrics),
		replica:       newFamily(replicaMetrics),
		topics:        newFamily(topicMetrics, "topic"),
		subscriptions: newFamily(subscriptionMetrics, "topic", "subscription"),
		triggers:      newFamily(triggerMetrics, "namespace", "trigger", "mqtype"),
		egress:        newFamily(egressMetrics, "topic", "mqtype"),
		trimmed:       prometheus.NewDesc("brock_trimmed_total", "Messages let go.", []string{"topic", "reason"}, nil),
		refused:       prometheus.NewDesc("brock_publishes_refused_total", "Calls to publish that were refused.", []string{"reason"}, nil),
		free:          prometheus.NewDesc("brock_disk_free_bytes", "Free space of the store's file system.", nil, nil),
		kept:          prometheus.NewDesc("brock_kept_dead_letters", "Dead letters on a dead-letter topic, with those of deleted subscriptions.", []string{"topic"}, nil),
		handlers:      prometheus.NewDesc("brock_handler_seconds", "Time that each call of a handler took.", []string{"topic", "subscription"}, nil),
		connections:   prometheus.NewDesc("brock_remote_connections", "Streams, requests and HTTP consumers of clients in other processes.", nil, nil),
		turnedAway:    prometheus.NewDesc("brock_remote_refusals_total", "Clients in other processes that were refused or cut off.", []string{"reason"}, nil),
		commits:       prometheus.NewDesc("brock_commit_seconds", "Time to write and sync each group of commits.", nil, nil),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	others := []*prometheus.Desc{c.trimmed, c.refused, c.free, c.kept, c.commits, c.handlers, c.connections, c.turnedAway}
	for _, desc := range slices.Concat(others, c.store.descs, c.replica.descs, c.topics.descs, c.subscriptions.descs, c.triggers.descs, c.egress.descs) {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	if c.log == nil {
		out <- prometheus.NewInvalidMetric(c.commits, invalid("the Log is nil"))
		return
	}
	stats := c.log.Stats()
	c.collectStore(out, &stats)
	kept := map[string]int64{}
	for _, list := range c.log.DeadLetterLists() {
		kept[list.Topic] += list.Count
	}
	for _, t := range stats.Topics {
		c.collectTopic(out, &t)
		if t.HoldsDeadLetters {
			out <- sample(c.kept, prometheus.GaugeValue, float64(kept[t.Name]), t.Name)
		}
	}
	if c.manager == nil {
		return
	}
	for _, t := range triggerStatuses(c.manager, c.log.Options().Tenant, stats.Topics) {
		c.triggers.collect(out, &t, t.Namespace, t.Name, t.MQType)
	}
	for _, e := range c.manager.Egress() {
		c.egress.collect(out, &e, e.Topic, e.MQType)
	}
}

func (c *collector) collectStore(out chan<- prometheus.Metric, stats *brock.Stats) {
	c.store.collect(out, stats)
	out <- histogram(c.commits, stats.Commits)
	if stats.Replica != nil {
		c.replica.collect(out, stats.Replica)
	}
	if freeBytes(stats) >= 0 {
		out <- sample(c.free, prometheus.GaugeValue, float64(stats.FreeBytes))
	}
	for _, r := range stats.Refusals {
		out <- sample(c.refused, prometheus.CounterValue, float64(r.Count), r.Reason)
	}
	remote := gatewayOf(c.log).Stats()
	out <- sample(c.connections, prometheus.GaugeValue, float64(remote.Connections))
	for reason, count := range remote.Refusals {
		out <- sample(c.turnedAway, prometheus.CounterValue, float64(count), reason)
	}
}

func (c *collector) collectTopic(out chan<- prometheus.Metric, t *brock.TopicStats) {
	c.topics.collect(out, t, t.Name)
	for reason, n := range map[string]int64{
		"acked": t.Trimmed.Acked, "compacted": t.Trimmed.Compacted,
		"max_age": t.Trimmed.MaxAge, "max_backlog": t.Trimmed.MaxBacklog, "orphan_max_age": t.Trimmed.OrphanMaxAge,
	} {
		out <- sample(c.trimmed, prometheus.CounterValue, float64(n), t.Name, reason)
	}
	for _, s := range t.Subscriptions {
		if s.Config.NonDurable {
			continue
		}
		c.subscriptions.collect(out, &s, t.Name, s.Name)
		// A histogram is many series, so a subscription that nothing has consumed goes without.
		if s.Consumers > 0 || s.Delivered > 0 {
			out <- histogram(c.handlers, s.HandlerTime.Histogram(), t.Name, s.Name)
		}
	}
}

func histogram(desc *prometheus.Desc, h brock.Histogram, labels ...string) prometheus.Metric {
	buckets := map[float64]uint64{}
	for _, b := range h.Buckets {
		buckets[b.AtMost.Seconds()] = uint64(b.Count)
	}
	m, err := prometheus.NewConstHistogram(desc, uint64(h.Count), h.Sum.Seconds(), buckets, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}

func metricsHandler(metrics prometheus.Collector) (func(*call) error, error) {
	registry := prometheus.NewRegistry()
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return func(c *call) error {
		c.replied = true
		handler.ServeHTTP(c.w, c.r)
		return nil
	}, registry.Register(metrics)
}
