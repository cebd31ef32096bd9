package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func (s *server) letterLists() []api.LetterList {
	return mapped(s.log.DeadLetterLists(), func(l *brock.DeadLetterList) api.LetterList {
		return api.LetterList{Topic: l.OriginTopic, Subscription: l.Subscription, KeptOn: l.Topic, Count: l.Count, Redrivable: l.Redrivable}
	})
}

func letterFilterOf(c *call) api.LetterFilter {
	return api.LetterFilter{
		Topic:        c.query.Get("topic"),
		Subscription: c.query.Get("subscription"),
		KeptOn:       c.query.Get("keptOn"),
		TopicDeleted: param(c, "topicDeleted", false, strconv.ParseBool),
		Search:       searchOf(c),
		Cause:        api.Text(c.query.Get("cause")),
		Group:        c.query.Get("group"),
	}
}

// A letterSearch finds the dead letters that match a filter. It holds one of them at a time.
type letterSearch struct {
	lists   []*brock.DeadLetterList
	message *matcher
	cause   needle
	group   string
	meter   *meter
}

// searchLetters refuses a filter that names something which does not exist, since that is more likely a mistake than an empty list.
func (s *server) searchLetters(c *call, filter api.LetterFilter) (*letterSearch, error) {
	origin, originErr := s.fullName(c.ctx, filter.Topic)
	keptOn, keptOnErr := s.fullName(c.ctx, filter.KeptOn)
	if err := cmp.Or(originErr, keptOnErr); err != nil {
		return nil, err
	}
	differs := func(wanted, got string) bool { return wanted != "" && wanted != got }
	lists := slices.DeleteFunc(s.log.DeadLetterLists(), func(l *brock.DeadLetterList) bool {
		if filter.TopicDeleted && l.OriginTopic != "" {
			return true
		}
		return differs(origin, l.OriginTopic) || differs(filter.Subscription, l.Subscription) || differs(keptOn, l.Topic)
	})
	if len(lists) == 0 && origin != "" && filter.Subscription != "" {
		_, exists, err := lookupSubscription(c.ctx, s.log, origin, filter.Subscription)
		if !exists {
			return nil, cmp.Or(err, fmt.Errorf("%w: topic %s has no subscription %.80q", brock.ErrNotFound, origin, filter.Subscription))
		}
	}

	search := &letterSearch{lists: lists, message: newMatcher(filter.Search), cause: needleOf(filter.Cause), group: filter.Group, meter: newMeter(c)}
	for _, list := range lists {
		search.meter.progress.Total += list.Count
	}
	return search, c.bad
}

// fullName completes the name of a topic that exists. It leaves an empty one as it is.
func (s *server) fullName(ctx context.Context, topic string) (string, error) {
	if topic == "" {
		return "", nil
	}
	t, err := s.log.LookupTopic(ctx, topic)
	if err != nil {
		return "", err
	}
	return t.Name(), nil
}

// in yields the matches of one list that come behind an ID. An error is the last thing yielded.
func (search *letterSearch) in(ctx context.Context, list *brock.DeadLetterList, after brock.ID) iter.Seq2[brock.DeadRecord, error] {
	return func(yield func(brock.DeadRecord, error) bool) {
		for d, err := range list.Read(ctx, after) {
			search.meter.step()
			if (err != nil || search.matches(&d)) && !yield(d, err) {
				return
			}
		}
	}
}

func (search *letterSearch) matches(d *brock.DeadRecord) bool {
	if search.group != "" && patternOf(d.Cause) != search.group {
		return false
	}
	return search.matchesCause(d.Cause) && search.message.matches(&d.Message)
}

// matchesCause also takes the text of a group, since that is what an operator has seen.
func (search *letterSearch) matchesCause(cause string) bool {
	isPattern := bytes.Contains(search.cause, []byte(variable))
	return search.cause.isIn([]byte(cause)) || isPattern && search.cause.isIn([]byte(patternOf(cause)))
}

// A letterCursor is a place among all the store's letters. It stays good when its letter or its list has gone.
type letterCursor struct {
	list []string // the names that lists are sorted by
	id   brock.ID
}

func sortKeyOf(list *brock.DeadLetterList) []string {
	return []string{list.OriginTopic, list.Subscription, list.Topic}
}

// String joins the parts with a character that no name can hold.
func (at letterCursor) String() string {
	return fmt.Sprintf("%s:%d:%d", strings.Join(at.list, ":"), at.id.Partition, at.id.Seq)
}

func parseLetterCursor(text string) (at letterCursor, err error) {
	parts := strings.Split(text, ":")
	if len(parts) != 5 {
		return at, strconv.ErrSyntax
	}
	at.list = parts[:3]
	at.id, err = parseID(strings.Join(parts[3:], ":"))
	return at, err
}

func (s *server) deadLetters(c *call) error {
	v := viewOf(c)
	limit := param(c, "limit", -1, parseCount)
	after := param(c, "after", letterCursor{}, parseLetterCursor)
	first := param(c, "from", brock.ID{}, parseID)
	search, err := s.searchLetters(c, letterFilterOf(c))
	if err != nil || limit == 0 {
		return err
	}
	for _, list := range search.lists {
		start := brock.ID{Partition: first.Partition, Seq: max(first.Seq, 1) - 1}
		switch order := slices.Compare(sortKeyOf(list), after.list); {
		case order < 0:
			continue
		case order == 0:
			start = after.id
		}
		for d, err := range search.in(c.ctx, list, start) {
			if err == nil {
				err = sendItem(c, letterOf(v, list, d))
			}
			limit--
			if err != nil || limit == 0 {
				return err
			}
		}
	}
	return nil
}

func letterOf(v *view, list *brock.DeadLetterList, d brock.DeadRecord) api.DeadRecord {
	return api.DeadRecord{
		Record:        v.show(d.Record),
		Topic:         d.Topic,
		OriginTopic:   d.OriginTopic,
		OriginID:      api.ID(d.OriginID),
		Subscription:  d.Subscription,
		Attempts:      d.Attempts,
		Cause:         api.Text(d.Cause),
		OriginDeleted: list.OriginTopic == "",
		Redrivable:    list.Redrivable,
		Cursor:        letterCursor{sortKeyOf(list), d.ID}.String(),
	}
}
