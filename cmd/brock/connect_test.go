package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/testkit"
)

var lookingCommands = []string{
	"topic peek -t a", "topic tail -t a", "topic export -t a -o out", "topic configure -t a", "topic compact -t a", "topic delete -t a -y",
	"subscription list -t a", "subscription seek -t a -s s --latest -y", "subscription delete -t a -s s -y",
	"subscription pause -t a -s s", "subscription resume -t a -s s", "schedule list -t a", "schedule delete -t a --name n -y",
	"dlq list -t a", "dlq redrive -t a --all", "dlq discard -t a --all -y", "schema list -t a", "mqtrigger delete --name a -y",
}

func TestLookingCreatesNothing(t *testing.T) {
	testkit.SkipIfShort(t, "starts the command dozens of times")
	u := newUser(t)
	for _, line := range append([]string{"topic list", "mqtrigger list", "reap", "verify", "backup -o out"}, lookingCommands...) {
		u.fails("there is no store in", line)
	}
	u.prints(":4", "__complete topic peek --topic", "")
	u.fails("not a brock store", "salvage --to new")
	if entries := get(os.ReadDir(u.home)); len(entries) > 0 {
		t.Fatalf("found %v", entries)
	}

	u.inStore(func(*brock.Log) {})
	for _, line := range lookingCommands {
		cause := "topic public/default/a does not exist"
		if strings.HasPrefix(line, "mqtrigger") {
			cause = `no trigger "a"`
		}
		u.fails(cause, line)
	}
	u.prints(":4", "__complete dlq list --topic a --subscription", "")
	u.prints("[]", "topic list --json")
	u.hasNothingAt(u.path("out"))
}

func TestMistakesAreOneLineAndCreateNothing(t *testing.T) {
	testkit.SkipIfShort(t, "starts the command dozens of times")
	u := newUser(t)
	u.write("bad.avsc", `{"type":"nope"}`)
	for line, cause := range map[string]string{
		"topics":                      `did you mean "brock topic"?`,
		"topic pubish --topic a":      `did you mean "brock topic publish"?`,
		"dlq nonsense":                "unknown command",
		"completion nonsense":         "unknown command",
		"help nonsense":               "unknown command",
		"topic peek orders":           "unexpected argument",
		"topic peek --topik a":        "unknown flag",
		"topic peek":                  `"topic" not set`,
		"topic peek -t a --limit -1":  "negative",
		"reap --dir a --server b":     "not both",
		"topic list --dir=":           "--dir is empty",
		"topic list --tenant=":        "--tenant is empty",
		"topic list --server nowhere": "must be a URL",

		"topic publish -t a":                                 "exactly one of --data, --file or --delete",
		"topic publish -t a --delete=false":                  "exactly one of",
		"topic publish -t a --delete":                        "needs the --key",
		"topic publish -t a* --data 1":                       `"a*" is not a name`,
		"topic publish -t a/b/c/d --data 1":                  "has 4 parts",
		"topic publish -t persistent://a/b --data 1":         "has 2 parts",
		"topic publish -t a -n .. --data 1":                  "--namespace",
		"topic publish -t x/a -n y --data 1":                 "not in namespace",
		"topic publish -t a --data 1 --event-time 1/2/2024":  "event-time",
		"topic publish -t a --file missing":                  "missing",
		"topic configure -t a --partitions 0":                "1 to 256",
		"topic configure -t a --keep-acked-bytes 1,5GiB":     "a size such as",
		"topic configure -t a --max-age -1ns":                "a duration such as",
		"topic export -t a --format csv":                     "use one of jsonl, avro",
		"subscription seek -t a -s s":                        "exactly one of",
		"subscription create -t a -s a*":                     "--subscription",
		"subscription create -t a -s s --earliest --latest":  "not both",
		"schedule delete -t a --name=":                       "cannot be empty",
		"dlq discard -t a --id x":                            "partition:sequence",
		"dlq discard -t a --all -y --subscription=":          "--subscription is empty",
		"schema register -t a -f bad.avsc":                   "bad.avsc",
		"mqtrigger create --name a -t a --function process":  "http or https URL",
		"mqtrigger create --name a -t a/b --function f":      "--topic",
		"restore -f bad.avsc":                                "backup",
		"serve --listen 127.0.0.1:99999":                     "--listen",
		"serve --tls-cert bad.avsc --tls-key bad.avsc":       "certificate",
		"serve --listen 127.0.0.1:0 --secret-file bad.avsc":  "too short",
		"serve --listen 127.0.0.1:0 --secret-file not-there": "not-there",
	} {
		u.fails(cause, line)
		u.hasNothingAt(u.dir)
	}
	u.fails("cannot be negative", "mqtrigger create --name a -t a --function http://127.0.0.1/ --timeout -1s")
	u.withEnv().fails("there is no default directory", "topic publish -t a --data 1")
}

func TestShortCommandsTakeTurns(t *testing.T) {
	u := newUser(t)
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			if _, stderr, code := u.run("topic publish -t a --data x"); code != 0 {
				t.Error(stderr)
			}
		})
	}
	all.Wait()
	u.mentions("head: 3", "topic peek -t a")
}

func TestAServiceIsReachedThroughItsSocket(t *testing.T) {
	testkit.SkipIfShort(t, "waits in real time for a lock")
	u := newUser(t)
	log := get(brock.Open(u.dir, brock.Options{Tenant: "acme", NoAutoCreate: true}))
	defer func() { must(log.Close()) }()
	u.fails("have it call admin.ServeSocket", "topic list")

	ctx, stop := context.WithCancel(t.Context())
	var served sync.WaitGroup
	served.Go(func() { must(admin.ServeSocket(ctx, log, admin.Options{})) })
	defer served.Wait()
	defer stop()
	u.fails("acme/default/a", "topic publish -t a --data 1")
	u.ok("topic configure -t a --max-age 1h")
	u.ok("topic configure -t a --max-age 1h --tenant other")
	u.mentions(`"topic": "acme/default/a"`, "topic publish -t a --data 1 --json")
	for _, name := range []string{"-t persistent://other/default/a", "-t a -n other/default", "-t default/a --tenant other", "-t other/default/a -n default"} {
		u.mentions(`"topic": "other/default/a"`, "topic peek --json "+name)
	}
	if got := u.ok("topic list --tenant other"); !strings.Contains(got, "other/default/a") || strings.Contains(got, "acme") {
		t.Fatalf("listed\n%s", got)
	}
}

func TestTailLetsOthersPublish(t *testing.T) {
	u := newUser(t)
	u.ok("topic publish -t a --data first")
	tail := u.start("topic tail -t a")
	tail.await("text/plain first")
	asJSON := u.start("topic tail -t a --json")
	asJSON.await(`"payload":"first"`)
	u.ok("topic publish -t a --data second")
	tail.await("text/plain second")
	asJSON.await("\n" + `{"partition":0,"seq":2,"payload":"second"`)
	asJSON.stop()
	tail.stop()
	u.prints("[]", "subscription list --json")
}

func TestCompletion(t *testing.T) {
	u := newUser(t)
	u.inStore(func(log *brock.Log) {
		for _, topic := range []string{"orders", "shop/offers", "acme/shop/old", "users"} {
			must(get(log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: topic, Name: "billing"})).Close())
		}
	})
	u.mentions("orders\n", "__complete topic peek --topic o")
	u.mentions("shop/offers\n", "__complete topic peek --topic shop")
	u.mentions("offers\n", "__complete topic peek -n shop --topic o")
	u.mentions("acme/shop/old\n", "__complete topic peek --topic a")
	u.prints("acme/shop\ndefault\nshop\n:4", "__complete topic list -n", "")
	u.withEnv().prints("billing\n:4", "__complete subscription seek --dir store -t orders -s", "")
	u.mentions("bash completion", "completion bash")
}
