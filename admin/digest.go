package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// These keep an overview small, however large the store is.
const (
	maxProblems             = 50
	maxTopics               = 200
	maxTriggers             = 50
	maxMatchedSubscriptions = 5
)

// A digest is all that overviews are made from. It never changes, so requests share it.
type digest struct {
	asOf         time.Time
	hasStopped   bool
	totals       api.Totals
	problems     []api.Problem
	problemCount int
	topics       []topicDigest
	lists        []api.LetterList
	triggers     []api.TriggerStatus
	triggerCount int
}

type topicDigest struct {
	summary       api.TopicSummary
	subscriptions []string
	searched      string // the topic's name and those of its subscriptions, in lower case
	isUnused      bool   // it is a dead-letter topic that has never had a letter, and so is listed only on request
}

func newDigest(stats *brock.Stats, lists []api.LetterList, triggers []api.TriggerStatus, now time.Time) *digest {
	d := &digest{
		asOf:         now,
		hasStopped:   stopCause(stats.Err) != nil,
		totals:       api.Totals{Topics: len(stats.Topics), DiskBytes: stats.DiskBytes, FreeBytes: freeBytes(stats)},
		topics:       make([]topicDigest, len(stats.Topics)),
		lists:        lists,
		triggers:     troubledFirst(triggers),
		triggerCount: len(triggers),
	}
	if stats.Replica != nil {
		d.totals.ReplicaLag = new(stats.Replica.Lag.Milliseconds())
	}
	var found findings
	for i := range stats.Topics {
		t := &stats.Topics[i]
		d.topics[i] = d.addTopic(t, found.inTopic(t, now))
	}
	for _, list := range lists {
		d.addList(list, stats.Topics)
		if isStray(list, stats.Topics) {
			found.inStrayList(list)
		}
	}
	for _, t := range triggers {
		found.inTrigger(t)
	}
	found.inStore(stats, now)
	d.problems = found.worst(maxProblems)
	d.problemCount = len(found)
	return d
}

func (d *digest) addTopic(t *brock.TopicStats, harm api.Harm) topicDigest {
	topic := topicDigest{summary: api.TopicSummary{Name: t.Name, Published: published(t), HoldsDeadLetters: t.HoldsDeadLetters, Harm: harm}}
	for i := range t.Subscriptions {
		sub := &t.Subscriptions[i]
		topic.subscriptions = append(topic.subscriptions, sub.Name)
		topic.summary.Backlog += sub.Backlog
		d.totals.Delivered += sub.Delivered
		d.totals.DeadLettered += sub.DeadLettered
	}
	topic.isUnused = t.HoldsDeadLetters && topic.summary.Published == 0 && len(t.Subscriptions) == 0
	topic.searched = strings.ToLower(t.Name + " " + strings.Join(topic.subscriptions, " "))
	d.totals.Subscriptions += len(t.Subscriptions)
	d.totals.Published += topic.summary.Published
	d.totals.Backlog += topic.summary.Backlog
	return topic
}

func (d *digest) addList(list api.LetterList, topics []brock.TopicStats) {
	d.totals.DeadLetters += list.Count
	if i, exists := findTopic(topics, list.Topic); exists {
		summary := &d.topics[i].summary
		summary.DeadLetters += list.Count
		summary.Harm = summary.Harm.Worse(api.Dead)
	}
}

// isStray reports whether no subscription counts a list's letters as its own.
func isStray(list api.LetterList, topics []brock.TopicStats) bool {
	i, exists := findTopic(topics, list.Topic)
	if !exists {
		return true
	}
	sub, _ := findSubscription(topics[i], list.Subscription)
	return sub.Config.DeadLetter.Topic != list.KeptOn
}

func troubledFirst(triggers []api.TriggerStatus) []api.TriggerStatus {
	health := func(t api.TriggerStatus) int {
		switch {
		case t.Error != "":
			return 0
		case !t.Running:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(triggers, func(a, b api.TriggerStatus) int { return health(a) - health(b) })
	return slices.Clone(triggers[:min(len(triggers), maxTriggers)])
}

// matching returns the first topics that have each word of a filter in their own name or in a subscription's, and counts them all.
// The open topic is among them if it matches, wherever it comes.
func (d *digest) matching(filter, open string) (first []api.TopicSummary, count int) {
	words := strings.Fields(strings.ToLower(filter))
	first = []api.TopicSummary{}
	for i := range d.topics {
		t := &d.topics[i]
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(t.searched, word) }) {
			continue
		}
		if t.isUnused && len(words) == 0 && t.summary.Name != open {
			continue
		}
		count++
		if count <= maxTopics || t.summary.Name == open {
			summary := t.summary
			summary.Subscriptions = t.subscriptionsWith(words)
			first = append(first, summary)
		}
	}
	return first, count
}

func (t *topicDigest) subscriptionsWith(words []string) (names []string) {
	for _, name := range t.subscriptions {
		if len(words) == 0 || len(names) == maxMatchedSubscriptions {
			break
		}
		lower := strings.ToLower(name)
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) }) {
			names = append(names, name)
		}
	}
	return names
}
