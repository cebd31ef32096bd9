package main

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
)

func TestCreatePauseAndResumeASubscription(t *testing.T) {
	everyWay(t, nil, func(u user) {
		const ofA = ` of topic "a" in namespace "default"`
		u.ok("topic configure -t a --orphan-cap 2")
		u.ok("topic publish -t a --data first")
		u.typing("1\n2\n").fails(`starts at the earliest message, as "brock subscription create" does`, "topic publish -t a -f -")
		u.prints(`created subscription "s"`+ofA+", with a backlog of 1", "subscription create -t a -s s")
		u.prints(`subscription "s"`+ofA+" exists, with a backlog of 1; nothing was changed", "subscription create -t a -s s --latest")
		if sub := decoded[api.CreatedSubscription](u, "subscription create -t a -s t --latest"); !sub.Created || sub.Backlog != 0 {
			u.Fatalf("created %+v", sub)
		}

		u.prints(`paused subscription "s"`+ofA, "subscription pause -t a -s s")
		u.mentions("was already paused", "subscription pause -t a -s s")
		u.mentions(" s exclusive 1 Ns 0 0 paused It gets no messages until it is resumed", "subscription list -t a")
		u.prints(`resumed subscription "s"`+ofA, "subscription resume -t a -s s")
		u.mentions("was not paused", "subscription resume -t a -s s")
	})
}

func TestAPauseShowsInTheTriggerAndAllowsASeek(t *testing.T) {
	u := newUser(t)
	// The topic stays empty, so the function is never called.
	u.ok("mqtrigger create --name ship -t a --function http://fn.invalid/")
	u.ok("subscription pause -t a -s ship")
	u.mentions(" stopped and paused", "mqtrigger list")
	u.ok("subscription resume -t a -s ship")

	u.inStore(func(log *brock.Log) {
		get(log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: "a", Name: "ship"}))
		remote := u.reaching(log)
		remote.fails(`use "brock subscription pause"`, "subscription seek -t a -s ship --latest -y")
		remote.ok("subscription pause -t a -s ship")
		remote.mentions("sequence 1 (the next to be published)", "subscription seek -t a -s ship --latest -y")
	})
}

// reaching serves a Log that the test has open, and returns a user who reaches it over TCP.
func (u user) reaching(log *brock.Log) user {
	const secret = "a secret of enough length"
	server := httptest.NewServer(get(admin.NewHandler(log, admin.Options{Secret: secret})))
	u.Cleanup(server.Close)
	return u.withEnv("BROCK_SERVER="+server.URL, "BROCK_SECRET="+secret)
}

func TestConfigureCreatesATopicUnderNoAutoCreate(t *testing.T) {
	u := newUser(t)
	log := get(brock.Open(u.dir, brock.Options{NoAutoCreate: true, DefaultTopic: brock.TopicConfig{DedupWindow: time.Hour}}))
	defer func() { must(log.Close()) }()
	got := decoded[api.TopicConfig](u.reaching(log), "topic configure -t a --max-backlog 5")
	if want := (api.TopicConfig{Partitions: 1, DedupWindow: api.Duration(time.Hour), MaxBacklog: 5}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestReapKeepsWhatTheServicesDefaultTopicKeeps(t *testing.T) {
	u := newUser(t)
	ctx := t.Context()
	keeps := brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: time.Hour}}
	log := get(brock.Open(u.dir, brock.Options{DefaultTopic: keeps}))
	sub := get(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "a", Name: "s"}))
	get(get(log.Topic(ctx, "a")).Publish(ctx, brock.Message{Payload: []byte("acked")}))
	must(sub.Ack(ctx, get(sub.Receive(ctx))))
	must(log.Close())

	// The second run shows that the first has left the stored default as it was.
	for range 2 {
		if reaped := decoded[api.Reaped](u, "reap"); reaped.Trimmed != 0 {
			t.Fatalf("reaped %+v", reaped)
		}
	}
	u.ok("topic configure -t a --keep-acked-for default")
	if reaped := decoded[api.Reaped](u, "reap"); reaped.Trimmed != 1 {
		t.Fatalf("without the setting it reaped %+v", reaped)
	}
}
