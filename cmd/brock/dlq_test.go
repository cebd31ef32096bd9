package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// failEverywhere leaves dead letters of two subscriptions, of a deleted one, and of a deleted topic.
func failEverywhere(log *brock.Log) {
	ctx := context.Background()
	fail := func(topic, subscription, key, cause string) {
		sub := get(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: topic, Name: subscription}))
		get(get(log.Topic(ctx, topic)).Publish(ctx, brock.Message{Key: key, Payload: []byte(key)}))
		must(sub.Nack(ctx, get(sub.Receive(ctx)), brock.Permanent(errors.New(cause))))
		must(sub.Close())
	}
	fail("orders", "billing", "A-1", "order 1: declined")
	fail("orders", "billing", "A-10", "order 10: declined")
	fail("orders", "billing", "A-2", "timeout")
	fail("pages", "old", "/a", "timeout")
	must(get(log.Topic(ctx, "pages")).DeleteSubscription(ctx, "old"))
	fail("pages", "index", "/b", "timeout")
	fail("gone", "s", "x", "timeout")
	must(log.DeleteTopic(ctx, "gone"))
}

func (u user) wantLetters(keys, flags string) {
	u.Helper()
	var got []string
	for _, d := range decoded[[]api.DeadRecord](u, "dlq list "+flags) {
		got = append(got, string(d.Key))
	}
	if strings.Join(got, " ") != keys {
		u.Fatalf("dlq list %s gave %v, want %s", flags, got, keys)
	}
}

func TestDeadLettersOfAllTopics(t *testing.T) {
	everyWay(t, failEverywhere, func(u user) {
		u.prints("ID TOPIC SUBSCRIPTION AGE ATTEMPTS CAUSE PAYLOAD\n"+
			"1 public/default/gone (deleted; kept on public/default/gone-s-DLQ) s Ns 1 timeout x\n"+
			"1 public/default/orders billing Ns 1 order 1: declined A-1", "dlq list --limit 2")
		_, stderr, _ := u.run("dlq list --limit 2")
		_, cursor, _ := strings.Cut(strings.TrimSpace(stderr), "--after ")
		u.wantLetters("A-10 A-2 /b /a", "--after "+cursor)
		u.prints("COUNT CAUSE\n4 timeout\n2 order …: declined", "dlq causes")
		u.wantLetters("A-1 A-10", "--cause …:")
		u.wantLetters("A-1", "--key A-1")
		u.wantLetters("A-1 A-10", "-t orders --key-contains a-1")
		u.wantLetters("/b", "-t pages")
		u.wantLetters("/a", "-t pages -s old")

		u.fails("give --topic or --kept-on", "dlq discard --all -y")
		u.fails("give --topic or --kept-on", "dlq discard --id 1 -y")
		u.wantLetters("x", "--topic-deleted")
		u.fails("give --subscription with one of index, old", "dlq redrive -t pages --id 1")
		u.fails("--cause is empty", "dlq discard -t orders --cause= --all -y")
		u.fails("use --all for what a search finds", "dlq discard -t orders --cause x --id 1 -y")
		u.fails("give it as --kept-on", "dlq list -t orders-billing-DLQ")
		u.fails("would discard 4 dead letters of all topics", "dlq discard --cause timeout --all")
		u.prints("discarded 0 dead letters", "dlq discard --cause nothing --all -y")
		u.fails("redrove 2 dead letters, and left 2", "dlq redrive --cause timeout --all")
		u.prints("discarded 1 dead letter", "dlq discard --kept-on gone-s-DLQ --id 1 -y")
		u.prints("discarded 1 dead letter", "dlq discard -t pages -s old --id 1 -y")
		u.wantLetters("A-1 A-10", "")
	})
}

func TestStatusLeadsToTheMessageThatBlocks(t *testing.T) {
	prepare := func(log *brock.Log) {
		ctx := context.Background()
		failEverywhere(log)
		sub := get(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "mail", Name: "send"}))
		get(get(log.Topic(ctx, "mail")).Publish(ctx, brock.Message{Key: "k", Payload: []byte("poison")}, brock.Message{}))
		must(sub.Nack(ctx, get(sub.Receive(ctx)), brock.RetryAfter(errors.New("no such address"), 5*time.Hour)))
	}
	everyWay(t, prepare, func(u user) {
		report := u.ok("status")
		if worst := strings.Split(report, "\n")[2]; worst != "STUCK send on public/default/mail" {
			u.Fatalf("the worst is %q in:\n%s", worst, report)
		}
		var commands []string
		for line := range strings.Lines(report) {
			if command, ok := strings.CutPrefix(strings.TrimSpace(line), "See: brock "); ok {
				commands = append(commands, command)
			}
		}
		u.mentions("SEQ AGE FAILED BEHIND STATE KEY PAYLOAD\n1 Ns 1 1 retry in 4h k poison", commands[0])
		u.mentions("Z: no such address", commands[0])
		for _, command := range commands[1:] {
			u.mentions("timeout", command)
		}
		_, skip, _ := strings.Cut(u.ok(commands[0]), "To skip the first: brock ")
		u.mentions("has skipped message 1", skip+" --yes")
		u.mentions("backlog 1,", commands[0])
	})
}
