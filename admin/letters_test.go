package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
)

const billingDLQ = "public/default/orders-billing-DLQ"

// failOn dead-letters messages in a subscription, and closes that.
func (s *service) failOn(cfg brock.SubscriptionConfig, cause string, msgs ...brock.Message) {
	sub := must(s.log.Subscribe(s.ctx, cfg))
	s.publish(cfg.Topic, msgs...)
	for range msgs {
		must(0, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.Permanent(errors.New(cause))))
	}
	must(0, sub.Close())
}

func (s *service) letterKeys(filter api.LetterFilter) (keys []string) {
	for _, d := range must(collect(s.FindLetters(s.ctx, filter, "", -1, api.View{}))) {
		keys = append(keys, string(d.Key))
	}
	return keys
}

func keyed(keys ...string) (msgs []brock.Message) {
	for _, key := range keys {
		msgs = append(msgs, brock.Message{Key: key, Payload: []byte("of " + key)})
	}
	return msgs
}

func TestSearchingLetters(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.failOn(brock.SubscriptionConfig{Topic: "orders", Name: "billing"}, "Card declined", keyed("A-1", "A-10", "Ärger", "bad\xff")...)
	type page struct {
		Words int `avro:"words"`
	}
	schema := must(avro.NewCodec[page]()).Schema()
	s.failOn(brock.SubscriptionConfig{Topic: "pages", Name: "index"}, "timeout", brock.Message{Key: "/a", Schema: schema, Payload: []byte{84}})

	for found, filter := range map[string]api.LetterFilter{
		"[A-1 A-10 Ärger bad\xff /a]": {},
		"[A-1]":                       {Search: api.Search{Key: "A-1"}},
		"[A-1 A-10]":                  {Search: api.Search{KeyContains: "a-1"}},
		"[Ärger]":                     {Search: api.Search{Payload: "OF är"}, Cause: "card"},
		"[bad\xff]":                   {Search: api.Search{Key: "bad\xff"}, KeptOn: "orders-billing-DLQ"},
		"[/a]":                        {Search: api.Search{Payload: `"words":42`}},
		"[]":                          {Topic: "orders", Cause: "timeout"},
	} {
		want(t, fmt.Sprintf("%+v", filter), fmt.Sprint(s.letterKeys(filter)), found)
	}
	for _, missing := range []api.LetterFilter{{Topic: "absent"}, {KeptOn: "absent"}, {Topic: "orders", Subscription: "absent"}} {
		wantError(t, errorOf(s.Causes(s.ctx, missing, nil)), brock.ErrNotFound, "absent")
	}
}

func TestPagesOfLettersGoOnWhenTheirLastHasGone(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	must(s.log.ConfigureTopic(s.ctx, "dead", brock.TopicConfig{Partitions: 3}))
	for _, topic := range []string{"b", "a"} {
		cfg := brock.SubscriptionConfig{Topic: topic, Name: "s", DeadLetter: brock.DeadLetter{Topic: "dead"}}
		s.failOn(cfg, "no", keyed(topic+"1", topic+"2", topic+"3", topic+"4", topic+"5", topic+"6")...)
	}
	all := s.letterKeys(api.LetterFilter{})
	want(t, "letters", len(all), 12)

	var paged []string
	for cursor := ""; len(paged) < len(all); {
		page := must(collect(s.FindLetters(s.ctx, api.LetterFilter{}, cursor, 2, api.View{})))
		paged = append(paged, string(page[0].Key), string(page[1].Key))
		cursor = page[1].Cursor
		discarded := must(s.Discard(s.ctx, "", "", api.Letters{Letters: []api.LetterID{{KeptOn: "dead", ID: page[1].ID}}}))
		want(t, "discarded", discarded.Count, 1)
	}
	want(t, "pages", paged, all)
	wantAnswer(t, s.handler, signed(http.MethodGet, "/api/dead-letters?after=7", ""), http.StatusBadRequest, "after cannot be")
}

func TestCausesThatDifferOnlyInIDsAreOneGroup(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := s.fail(
		"order A-1042: dial tcp 10.0.0.7:5432: refused", "order B-7: dial tcp 10.0.0.8:5432: refused", "order c9f3-77aa: dial tcp 10.1.1.1:1: refused",
		"panic: nil map\ngoroutine 7", "panic: nil map\nother stack", "status 502 after 30s", "", "bad \xff byte")
	survey := must(s.Causes(s.ctx, api.LetterFilter{}, nil))
	want(t, "groups", survey.Groups, []api.CauseGroup{
		{Pattern: "order …: dial tcp …:…: refused", Label: "order …: dial tcp …:…: refused", Count: 3},
		{Pattern: "panic: nil map", Label: "panic: nil map", Count: 2},
		{Pattern: "(no cause)", Label: "(no cause)", Count: 1},
		{Pattern: "bad \uFFFD byte", Label: "bad \uFFFD byte", Count: 1},
		{Pattern: "status 502 after …", Label: "status 502 after 30s", Count: 1},
	})
	for _, group := range survey.Groups {
		want(t, group.Pattern, int64(len(s.letterKeys(api.LetterFilter{Group: group.Pattern}))), group.Count)
	}

	for letter := range 26 {
		s.publish("orders", brock.Message{})
		s.failNext(sub, brock.Permanent(errors.New(string(rune('a'+letter)))))
	}
	survey = must(s.Causes(s.ctx, api.LetterFilter{}, nil))
	want(t, "count, groups and others", []int64{survey.Count, int64(len(survey.Groups)), survey.Others}, []int64{34, 20, 11})
}

func TestActingOnAllThatMatchTouchesOnlyWhatWasCounted(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	billing := brock.SubscriptionConfig{Topic: "orders", Name: "billing"}
	s.failOn(billing, "timeout", keyed("a", "spared", "b")...)
	s.failOn(billing, "declined", keyed("other")...)
	s.failOn(brock.SubscriptionConfig{Topic: "pages", Name: "gone"}, "timeout", keyed("stranded")...)
	must(0, s.DeleteSubscription(s.ctx, "pages", "gone"))
	filter := api.LetterFilter{Cause: "timeout"}
	survey := must(s.Causes(s.ctx, filter, nil))
	want(t, "counts", []int64{survey.Count, survey.Redrivable}, []int64{4, 3})
	s.failOn(billing, "timeout", keyed("late")...)

	which := api.Letters{Matching: &filter, Through: survey.Through, Except: []api.LetterID{{KeptOn: billingDLQ, ID: api.ID{Seq: 2}}}}
	want(t, "redriven", must(s.Redrive(s.ctx, "", "", which)).Count, 2)
	want(t, "left", s.letterKeys(api.LetterFilter{}), []string{"spared", "other", "late", "stranded"})
	want(t, "discarded", must(s.Discard(s.ctx, "", "", which)).Count, 1)
	want(t, "left", s.letterKeys(api.LetterFilter{}), []string{"spared", "other", "late"})
}

func TestAnUnclearChoiceOfLettersTouchesNone(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.fail("declined")
	const through = `"through":[{"keptOn":"` + billingDLQ + `","seq":1}]`
	for _, bad := range [][3]string{
		{"", `{"all":true}`, "topic name"},
		{"?topic=orders", `{"all":true}`, "subscription"},
		{"?topic=orders&subscription=", `{"all":true}`, "subscription"},
		{"", `{"letters":[]}`, "give either"},
		{"", `{"matching":{}}`, "needs the"},
		{"", `{"matching":{"cuase":"x"},` + through + `}`, "unknown field"},
		{"?topic=other", `{"matching":{},` + through + `}`, "take no query"},
		{"", `{"matching":{},` + through + `,"except":[{"keptOn":"orders-billing-DLQ","seq":1}]}`, "does not"},
		{"?topic=orders&subscription=billing", `{"all":true,"except":[{"keptOn":"x","seq":1}]}`, "only with"},
	} {
		for _, route := range []api.Route{api.Redrive, api.Discard} {
			w := answer(s.handler, signed(route.Method, route.Path+bad[0], bad[1]))
			if !slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound}, w.Code) || !strings.Contains(w.Body.String(), bad[2]) {
				t.Errorf("%s%s with %s: got %d %s", route.Path, bad[0], bad[1], w.Code, w.Body)
			}
		}
	}
	want(t, "left", s.letterKeys(api.LetterFilter{}), []string{"declined"})
}

func TestLettersThatArriveDuringACountAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	failIn := func(topic string, count int) {
		s.failOn(brock.SubscriptionConfig{Topic: topic, Name: "s", DeadLetter: brock.DeadLetter{Topic: "shared"}}, "no", make([]brock.Message, count)...)
	}
	failIn("a", 3000)
	failIn("b", 1)
	var failing sync.WaitGroup
	counting, stop := context.WithCancel(s.ctx)
	failing.Go(func() {
		for counting.Err() == nil {
			failIn("a", 1)
			failIn("b", 1)
		}
	})
	survey := must(s.Causes(s.ctx, api.LetterFilter{}, nil))
	stop()
	failing.Wait()
	discarded := must(s.Discard(s.ctx, "", "", api.Letters{Matching: new(api.LetterFilter), Through: survey.Through}))
	want(t, "discarded", int64(discarded.Count), survey.Count)
}

func TestTheLettersOfADeletedTopicAreToldFromThoseOfItsNamesake(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	billing := brock.SubscriptionConfig{Topic: "orders", Name: "billing"}
	s.failOn(billing, "no", keyed("old")...)
	must(0, s.DeleteTopic(s.ctx, "orders"))
	s.failOn(billing, "no", keyed("new")...)
	want(t, "of the deleted one", s.letterKeys(api.LetterFilter{TopicDeleted: true, KeptOn: billingDLQ}), []string{"old"})
	want(t, "of the new one", s.letterKeys(api.LetterFilter{Topic: "orders"}), []string{"new"})
}
