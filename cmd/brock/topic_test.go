package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func TestTopicCommands(t *testing.T) {
	everyWay(t, nil, func(u user) {
		u.mentions("compaction-threshold 256MiB\ntombstone-ttl 7d (default)", "topic configure -n site -t pages --compaction --compaction-threshold 256MiB")
		u.prints(`published to topic "pages" in namespace "site" (statestore)`, "topic publish -t site/pages --key a --data new --event-time 2024-02-01")
		u.ok("topic publish -t site/pages --key a --data old --event-time 2024-01-01 --content-type text/html --property from=cron")
		u.ok("topic publish -t site/pages --key b --data=")
		u.ok("topic publish -t site/pages --key b --delete")
		u.prints("head: 4\nSEQ TYPE AGE PAYLOAD\n2 text/html Ns old\n3 text/plain Ns (empty)\n4 - Ns (tombstone of b)", "topic peek -t site/pages --limit 3")
		u.mentions("KEY PAYLOAD\n1 text/plain Ns a new", "topic peek -t site/pages --wide")
		if r := decoded[api.Peeked](u, "topic peek -t site/pages").Records[1].Brock(); r.Properties["from"] != "cron" || !r.EventTime.Equal(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)) {
			u.Fatalf("stored %+v", r)
		}
		u.mentions("public/site/pages compacted 1 4 4 ", "topic list")
		u.prints("[]", "topic list -n default --json")

		u.prints(`compacted topic "pages" in namespace "site": read 4 messages and kept 1`, "topic compact -t site/pages")
		for flags, want := range map[string]int{"": 1, "--compacted": 1, "--raw": 4, "--raw --seq 3": 2} {
			if out := u.ok("topic export -t site/pages " + flags); strings.Count(out, "\n") != want {
				u.Fatalf("export %s gave\n%s", flags, out)
			}
		}
		u.prints("trimmed 4 messages; stalled subscriptions lost 0", "reap")
		u.prints("the store is whole", "verify")
		u.fails("delete topic public/site/pages with 1 message and 0 subscriptions; give --yes", "topic delete -t site/pages")
		u.prints(`deleted topic "pages" in namespace "site"`, "topic delete -t site/pages --yes")
		u.prints("[]", "topic list --json")
	})
}

func TestConfigureChangesOnlyWhatIsGiven(t *testing.T) {
	u := newUser(t)
	u.inStore(func(log *brock.Log) {
		must(log.ConfigureNamespace(t.Context(), "shop", brock.TopicConfig{Partitions: 2, Retention: brock.Retention{MaxBacklog: 50, RejectWhenFull: true}}))
	})
	want := api.TopicConfig{Partitions: 3, MaxBacklog: 50, RejectWhenFull: true, KeepAckedBytes: 1 << 30}
	becomes := func(flags string) {
		t.Helper()
		if got := decoded[api.TopicConfig](u, "topic configure -t shop/orders "+flags); got != want {
			t.Fatalf("%s gave %+v, want %+v", flags, got, want)
		}
	}
	becomes("--partitions 3 --keep-acked-bytes 1GiB")
	want.MaxAge, want.OrphanCap, want.Compatibility = api.Duration(30*day), brock.Unlimited, api.Compatibility(brock.Backward)
	becomes("--max-age 30d --orphan-cap unlimited --compatibility backward")
	want.RejectWhenFull, want.MaxBacklog = false, 0
	becomes("--reject-when-full=false --max-backlog default")
	u.fails("artitions", "topic configure -t shop/orders --partitions 4 --max-age 1h")
	becomes("")
	if topics := decoded[[]api.Topic](u, "topic list"); len(topics) != 1 {
		t.Fatalf("the topics are %+v", topics)
	}
	u.ok("topic publish -t shop/orders --key hello --data x")
	u.prints("head: 1 (0:0 1:1 2:0)\nSEQ TYPE AGE PAYLOAD\n1:1 text/plain Ns x", "topic peek -t shop/orders")
}

func TestSchemasAndAvroFiles(t *testing.T) {
	everyWay(t, nil, func(u user) {
		const schema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}%s]}`
		u.write("order.avsc", "\uFEFF"+fmt.Sprintf(schema, "\n"))
		u.prints(`the schema is version 1 of topic "orders" in namespace "default"`, "schema register -t orders -f order.avsc")
		u.ok(`topic publish -t orders --data {"id":1}`)
		u.fails("does not fit", `topic publish -t orders --data {"id":"one"}`)
		u.typing(fmt.Sprintf(schema, `,{"name":"note","type":"string"}`)).fails("note", "schema register -t orders -f -")
		u.typing(fmt.Sprintf(schema, `,{"name":"note","type":"string","default":"none"}`)).mentions("version 2", "schema register -t orders -f -")
		u.mentions("VERSION SCHEMA\n1 "+fmt.Sprintf(schema, "")+"\n2 ", "schema list -t orders")
		u.typing(`{"payload":{"id":2,"note":"rush"}}`).ok("topic publish -t orders -f -")
		u.prints(`{"payload":{"id":1}}`+"\n"+`{"payload":{"id":2,"note":"rush"}}`, "topic export -t orders")

		u.prints("exported 2 messages to orders.AVRO", "topic export -t orders -o orders.AVRO")
		u.prints(`published 2 messages to topic "copy" in namespace "default" (statestore)`, "topic publish -t copy -f orders.AVRO")
		u.mentions(`1 avro/binary Ns {"id":1,"note":"none"}`+"\n"+`2 avro/binary Ns {"id":2,"note":"rush"}`, "topic peek -t copy")
	})
}

// failThree leaves the subscription "billing" with three dead letters, and one message that it has not seen.
func failThree(cause string) func(*brock.Log) {
	return func(log *brock.Log) {
		ctx := context.Background()
		topic := get(log.ConfigureTopic(ctx, "orders", brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}}))
		sub := get(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Retry: brock.Retry{MaxAttempts: 1}}))
		for _, payload := range []string{"a", "b", "c"} {
			get(topic.Publish(ctx, brock.Message{Payload: []byte(payload)}))
			must(sub.Nack(ctx, get(sub.Receive(ctx)), fmt.Errorf("%s", cause)))
		}
		must(sub.Close())
		get(topic.Publish(ctx, brock.Message{Payload: []byte("d")}))
	}
}

func TestDeadLetterCommands(t *testing.T) {
	everyWay(t, failThree("card declined"), func(u user) {
		u.prints("TOPIC SUBSCRIPTION MODE BACKLOG OLDEST GAP DEAD STATE WHY\n"+
			"public/default/orders billing exclusive 1 Ns 0 3 detached No consumer is attached.", "subscription list")
		u.prints("ID AGE ATTEMPTS CAUSE PAYLOAD\n1 Ns 1 card declined a\n2 Ns 1 card declined b", "dlq list -t orders --limit 2")
		u.prints("ID ORIGIN AGE ATTEMPTS CAUSE KEY PAYLOAD\n1 1 Ns 1 card declined - a", "dlq list -t orders --limit 1 --wide")
		u.fails(`no subscription "biling"; it has billing`, "dlq list -t orders -s biling")
		u.prints("redrove 1 dead letter", "dlq redrive -t orders -s billing --id 2,0:2")
		u.fails("redrove 0 of 1", "dlq redrive -t orders --id 2")
		u.fails("give --yes", "dlq discard -t orders --all")
		u.prints("discarded 1 dead letter", "dlq discard -t orders --id 1 --yes")
		u.prints("redrove 1 dead letter", "dlq redrive -t orders --all")
		u.prints("[]", "dlq list -t orders --json")
		u.mentions("billing exclusive 3 ", "subscription list")
	})
}

func TestSeekAndDeleteASubscription(t *testing.T) {
	everyWay(t, failThree("no"), func(u user) {
		u.fails("give --yes", "subscription seek -t orders -s billing --earliest")
		for _, step := range []struct {
			to      string
			backlog int64
		}{{"--earliest", 4}, {"--latest", 0}, {"--seq 3 --partition 0", 2}, {"--time 2001-01-01", 4}} {
			u.ok("subscription seek -t orders -s billing -y " + step.to)
			if got := decoded[[]api.Subscription](u, "subscription list -t orders")[0].Backlog; got != step.backlog {
				u.Fatalf("after %s the backlog is %d", step.to, got)
			}
		}
		u.fails("backlog of 4; give --yes", "subscription delete -t orders -s billing")
		u.ok("subscription delete -t orders -s billing -y")
		u.prints("[]", "subscription list --json")
	})
}

func TestBackupAndRestore(t *testing.T) {
	everyWay(t, failThree("no"), func(u user) {
		u.write("backup", "precious")
		u.fails("give --force", "backup -o backup")
		u.fails("needs a schema", "topic export -t orders --format avro -o backup --force")
		u.fails("not a regular file", "backup -o store --force")
		if got := u.read("backup"); got != "precious" {
			u.Fatalf("the file became %q", got)
		}
		u.mentions("wrote a backup", "backup -o backup --force")
		if mode := get(os.Stat(u.path("backup"))).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
			u.Fatalf("its mode is %v", mode)
		}
		u.prints("restored the store in copy", "restore --dir copy -f backup")
		u.fails("copy", "restore --dir copy -f backup")
		u.typing(u.ok("backup")).ok("restore --dir piped -f -")
		u.prints("copied the store to saved; nothing was lost", "salvage --dir piped --to saved")
		for _, dir := range []string{"copy", "saved"} {
			u.mentions("billing exclusive 1 Ns 0 3 ", "subscription list --dir", dir)
		}
		if entries := get(os.ReadDir(u.home)); len(entries) != 5 {
			u.Fatalf("a draft is left among %v", entries)
		}
	})
}

func TestSalvageListsWhatIsLost(t *testing.T) {
	u := newUser(t)
	u.ok("topic publish -t orders --data x")
	for _, entry := range get(os.ReadDir(u.path("store/badger"))) {
		if strings.HasSuffix(entry.Name(), ".sst") || strings.HasSuffix(entry.Name(), ".vlog") {
			u.write("store/badger/"+entry.Name(), "damaged")
		}
	}
	// The journal would still have the message.
	u.write("store/journal-0", "")
	u.write("store/journal-1", "")
	u.fails("brock salvage", "verify")
	stdout, stderr, code := u.run("salvage --to saved")
	if code != exitFailed || !strings.HasPrefix(stdout, "LOST FROM") || !strings.Contains(stderr, "lacks what is listed") {
		t.Fatalf("status %d:\n%s%s", code, stdout, stderr)
	}
	u.ok("verify --dir saved")
}

const (
	nasty     = "\x1b[2J\x1b]0;title\a\r\n\t\x7f\u009b\u202e\u2028\U000e0041日本"
	nastySeen = `\x1b[2J\x1b]0;title\a\r\n\t\x7f\u009b\u202e\u2028\U000e0041日本`
)

// isInert checks for anything but lines of printable ASCII and the two harmless characters of nasty.
func isInert(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '日' && r != '本' && (r < ' ' || r > '~') })
}

func TestEscapeSequencesStayText(t *testing.T) {
	u := newUser(t)
	u.inStore(func(log *brock.Log) {
		failThree(nasty)(log)
		get(get(log.Topic(t.Context(), "orders")).Publish(t.Context(), brock.Message{Key: nasty, ContentType: nasty, Payload: []byte(nasty + "\xff")}))
	})
	u.prints("head: 5\nSEQ TYPE AGE KEY PAYLOAD\n5 "+nastySeen+" Ns "+nastySeen+" "+nastySeen+`\xff`, "topic peek -t orders --limit 1 --wide")
	u.mentions(nastySeen, "dlq list -t orders")
	u.fails(nastySeen, "topic publish -t orders --file", nasty)
	tail := u.start("topic tail -t orders")
	tail.await(nastySeen + `\xff`)
	tail.stop()

	out := u.ok("topic peek -t orders --limit 1 --json")
	var peeked api.Peeked
	must(json.Unmarshal([]byte(out), &peeked))
	if !isInert(out) || peeked.Records[0].Key != nasty || *peeked.Records[0].Payload != nasty+"\xff" {
		t.Fatalf("printed %q", out)
	}
}

func TestJSONGuardJoinsSplitCharacters(t *testing.T) {
	var out strings.Builder
	guard := jsonGuard{to: &out}
	for _, b := range get(json.Marshal(nasty)) {
		get(guard.Write([]byte{b}))
	}
	var back string
	must(json.Unmarshal([]byte(out.String()), &back))
	if back != nasty || !isInert(out.String()) {
		t.Fatalf("wrote %q", out.String())
	}
}

func TestJoinersStayOnlyWhereTheyArePartOfTheWriting(t *testing.T) {
	for text, want := range map[string]string{
		"می\u200cخواهم": "می\u200cخواهم",
		"👩\u200d👧":      "👩\u200d👧",
		"ad\u200cmin":   `ad\u200cmin`,
		"\u200dی\u202e": `\u200dی\u202e`,
	} {
		if got := visible(text); got != want {
			t.Errorf("%+q is shown as %+q, want %+q", text, got, want)
		}
	}
}
