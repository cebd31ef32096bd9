package main

import (
	"go/build"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
)

const scheduledOnA = `scheduled on topic "a" in namespace "default" (statestore) `

func TestScheduleListAndDelete(t *testing.T) {
	everyWay(t, nil, func(u user) {
		u.prints(scheduledOnA+`as "once" for 2200-01-01T00:00:00Z`, "topic publish -t a --data old --at 2200-01-01 --schedule-name once")
		u.ok("topic publish -t a --data new --at 2200-03-01 --schedule-name once")
		u.prints(scheduledOnA+`as "\x1b[2J" for each turn of "0 9 * * *", next at 2200-02-01T09:00:00Z`,
			"topic publish -t a --data daily --at 2200-02-01 --cron", "0 9 * * *", "--schedule-name", "\x1b[2J")
		u.mentions(`\x1b[2J 2200-02-01T09:00:00Z `, "schedule list -t a")
		u.mentions("public/default/a plain 1 0 0 0B 10000 0 2", "topic list")

		listed := decoded[[]api.ScheduledMessage](u, "schedule list -t a")
		if len(listed) != 2 || *listed[1].Payload != "new" {
			u.Fatalf("listed %+v", listed)
		}
		if stdout, stderr, _ := u.run("schedule list -t a --limit 1"); strings.Contains(stdout, "once") || !strings.Contains(stderr, "soonest 1 of 2") {
			u.Fatalf("with a limit it printed %q and %q", stdout, stderr)
		}
		u.prints("once\n:4", "__complete schedule delete -t a --name", "")

		u.fails("give --yes", "schedule delete -t a --name once")
		u.prints(`deleted schedule "once" of topic "a" in namespace "default"`, "schedule delete -t a --name once -y")
		u.fails(`has no schedule "once"`, "schedule delete -t a --name once -y")
		u.fails("has none of these 2 schedules", "schedule delete -t a -y --name once --name twice")
		u.fails("deleted 1 of 2 schedules", "schedule delete -t a -y --name once --name", "\x1b[2J")
		u.prints("[]", "schedule list -t a --json")
	})
}

func TestAScheduledPublishSaysWhen(t *testing.T) {
	u := newUser(t)
	earliest := time.Now().Add(7 * day)
	out := decoded[struct {
		IDs       []api.ID
		Scheduled due
	}](u, "topic publish -t a --data x --in 7d")
	if next := out.Scheduled.Next; out.IDs != nil || next.Before(earliest) || next.After(time.Now().Add(7*day)) {
		t.Fatalf("got %+v, want no IDs and about %v", out, earliest)
	}
	u.prints(scheduledOnA+"for now, since that time has come", "topic publish -t a --data x --at 2001-01-01")
}

func TestSchedulingAFile(t *testing.T) {
	u := newUser(t)
	u.write("two", "1\n2\n")
	u.write("one", "1\n")
	u.fails("each of these 2 would replace the one before", "topic publish -t a -f two --in 1h --schedule-name n")
	u.hasNothingAt(u.dir)

	u.ok("topic configure -t a --orphan-cap 1")
	const onA = `on topic "a" in namespace "default" (statestore) `
	u.prints("scheduled 2 messages "+onA+"for 2200-01-01T00:00:00Z", "topic publish -t a -f two --at 2200-01-01")
	u.mentions("scheduled 1 message "+onA+`as "n" for each turn of "@yearly", next at `, "topic publish -t a -f one --cron @yearly --schedule-name n")
	if listed := decoded[[]api.ScheduledMessage](u, "schedule list -t a"); len(listed) != 3 {
		t.Fatalf("listed %+v", listed)
	}
}

func TestSchedulingForABrokerNamesTheQueueToList(t *testing.T) {
	u := newUser(t)
	const list = "schedule list --topic brock-egress-kafka/default/a"
	u.notes(list, "topic publish -t a --mqtype kafka --in 1h --data x")
	u.typing("1\n").notes(list, "topic publish -t a --mqtype kafka --in 1h -f -")
	if listed := decoded[[]api.ScheduledMessage](u, list); len(listed) != 2 {
		t.Fatalf("listed %+v", listed)
	}
}

// A test cannot hide the system's zone files from the command, so this one looks at what the command is built with.
func TestTheCommandCarriesItsOwnZones(t *testing.T) {
	if imports := get(build.ImportDir(".", 0)).Imports; !slices.Contains(imports, "time/tzdata") {
		t.Fatalf("the command imports only %v", imports)
	}
}

func TestSchedulingMistakes(t *testing.T) {
	testkit.SkipIfShort(t, "starts the command a dozen times")
	u := newUser(t)
	for flags, cause := range map[string]string{
		"--at 2200-01-01 --in 1h":        "not both",
		"--in -1h":                       "a duration such as",
		"--in unlimited":                 "a duration such as",
		"--at soon":                      "soon",
		"--at @999999999999":             "too far ahead",
		"--at 2262-04-12":                "--at and --in reach up to 2262-04-11",
		"--in 2500000h":                  "too far ahead",
		"--cron @daily":                  "needs a --schedule-name",
		"--cron often --schedule-name n": `"often"`,
		"--cron=":                        "--cron is empty",
		"--schedule-name n":              "needs --at, --in or --cron",
		"--in 1h --schedule-name=":       "--schedule-name is empty",
	} {
		u.fails(cause, "topic publish -t a --data x "+flags)
	}
	u.fails(`--cron is "0 0 30 2 *", which never fires`, "topic publish -t a --data x --schedule-name n --cron", "0 0 30 2 *")
	u.fails("never fires", "topic publish -t a --data x --schedule-name n --cron @yearly --at 2262-02-01")
	u.hasNothingAt(u.dir)
	u.ok("topic publish -t a --data x --at 2262-04-11T23:47:16Z")
}

func TestShortCommandsReleaseNothingThatIsDue(t *testing.T) {
	u := newUser(t)
	// The fake clock is in the year 2000, so the message is not due until the command looks.
	synctest.Test(t, func(t *testing.T) {
		u.inStore(func(log *brock.Log) {
			due := &brock.Schedule{At: time.Now().Add(time.Hour), Name: "late"}
			get(get(log.Topic(t.Context(), "a")).Publish(t.Context(), brock.Message{Payload: []byte("x"), Schedule: due}))
			due.Name = "cancelled"
			get(get(log.Topic(t.Context(), "a")).Publish(t.Context(), brock.Message{Payload: []byte("y"), Schedule: due}))
		})
	})
	before := testkit.ImageOf(t, u.dir)
	u.prints("NAME NEXT IN CRON PAYLOAD\nlate 2000-01-01T01:00:00Z due - x\ncancelled 2000-01-01T01:00:00Z due - y", "schedule list -t a")
	u.mentions("head: 0", "topic peek -t a")
	u.ok("verify")
	if !reflect.DeepEqual(testkit.ImageOf(t, u.dir), before) {
		t.Fatal("looking changed the store")
	}

	u.ok("reap")
	u.mentions("head: 0", "topic peek -t a")
	u.ok("schedule delete -t a --name cancelled -y")
	u.inStore(func(log *brock.Log) {
		sub := get(log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: "a", Name: "s", Start: brock.Earliest}))
		get(sub.Receive(t.Context()))
		if stats := get(log.Topic(t.Context(), "a")).Stats(); stats.Heads[0] != 1 || stats.Scheduled != 0 {
			t.Fatalf("the topic is %+v", stats)
		}
	})
}
