package crash_test

// A process is killed while it schedules, cancels, releases, publishes without waiting, and handles batches.

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/killtest"
	"github.com/brock/brock/internal/testkit"
)

func init() { children["timekeeper"] = timekeeper }

const (
	remindersTopic = "reminders"
	numbersTopic   = "numbers" // has 1, 2, 3 and so on
	echoesTopic    = "echoes"  // has what the batches of numbers emit

	cronName = "tick"
	// reminderStep is what due times are rounded to, so that many are equal.
	reminderStep = 10 * time.Millisecond
)

// A kill makes suspects of the running messages, and with unlimited attempts none of them becomes a dead letter.
var echoSubscription = brock.SubscriptionConfig{
	Topic: numbersTopic, Name: "echo", Start: brock.Earliest, Retry: brock.Retry{MaxAttempts: brock.Unlimited},
}

// timekeeper prints what was confirmed to it. Every other process runs under NoSync, which a kill cannot tell from the default.
func timekeeper(dir string) {
	ctx, life := context.Background(), testkit.Must(strconv.Atoi(os.Getenv("BROCK_TEST_LIFE")))
	opts := brock.Options{
		NoSync:       life%2 == 1,
		DefaultTopic: brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}},
		Logger:       slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	log := testkit.Must(testkit.OpenWithHooks(dir, opts, inject.Hooks{CheckpointAt: 16 << 10, SpillKeysAt: 20, SortSchedulesAt: 12}))
	sub := testkit.Must(log.Subscribe(ctx, echoSubscription))
	go func() { panic(sub.RunBatch(ctx, brock.Batch{Size: 7}, echo)) }()
	go publishNumbers(ctx, testkit.Must(log.Topic(ctx, numbersTopic)))
	scheduleReminders(ctx, testkit.Must(log.Topic(ctx, remindersTopic)), life)
}

// echo emits each number with the last of its batch.
func echo(_ context.Context, ds []*brock.Delivery) error {
	for _, d := range ds {
		d.Emit(echoesTopic, brock.Message{Payload: d.Payload, Key: string(ds[len(ds)-1].Payload)})
	}
	return nil
}

func publishNumbers(ctx context.Context, topic *brock.Topic) {
	pending := make(chan *brock.Pending, 10)
	go func() {
		for p := range pending {
			fmt.Println("sent", testkit.Must(p.Wait(ctx)).IDs[0].Seq)
		}
	}()
	for number := topic.Stats().Heads[0] + 1; ; number++ {
		pending <- topic.PublishAsync(ctx, brock.Message{Payload: fmt.Append(nil, number)})
	}
}

// scheduleReminders gives each reminder a name that sorts after all earlier ones, and its due time as its key.
func scheduleReminders(ctx context.Context, topic *brock.Topic, life int) {
	testkit.Must(topic.Publish(ctx, brock.Message{Schedule: &brock.Schedule{Name: cronName, Cron: "@every 10ms"}}))
	const perCall = 4
	nameOf := func(n int) string { return fmt.Sprintf("%04d-%06d", life, n) }
	for count := 0; ; count += perCall {
		var msgs []brock.Message
		for i := range perCall {
			due := time.Now().Truncate(reminderStep).Add(time.Duration(rand.IntN(8)) * reminderStep)
			msgs = append(msgs, brock.Message{Key: due.UTC().Format(time.RFC3339Nano), Schedule: &brock.Schedule{At: due, Name: nameOf(count + i)}})
		}
		testkit.Must(topic.Publish(ctx, msgs...))
		for _, m := range msgs {
			fmt.Println("scheduled", m.Schedule.Name)
		}

		victim := nameOf(rand.IntN(perCall) + count/2/perCall*perCall) // some are recent, and some long released
		fmt.Println("cancelling", victim)
		fmt.Println([]string{"missed", "cancelled"}[testkit.Must(topic.Unschedule(ctx, victim))], victim)
	}
}

func TestKillLosesAndRepeatsNoScheduledMessage(t *testing.T) {
	t.Parallel()
	const killsPerStore = 5
	total := testkit.FlagSize("kills", *kills, 2)
	random := rand.New(rand.NewPCG(1, 3))
	for first := 0; first < total && !t.Failed(); first += killsPerStore {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			dir := t.TempDir()
			var printed []string
			for life := first; life < min(first+killsPerStore, total); life++ {
				cmd := killtest.Child(t, "timekeeper", dir)
				cmd.Env = append(cmd.Env, fmt.Sprint("BROCK_TEST_LIFE=", life))
				printed = append(printed, killtest.After(t, cmd, 1+random.IntN(600), time.Duration(random.Int64N(int64(20*time.Millisecond))))...)
			}
			s := testkit.Must(testkit.OpenAt(t, dir))
			checkNumbersAndEchoes(s, printed)
			released := awaitReminders(s)
			checkRemindersAreTimely(t, released)
			checkRemindersAreExact(t, released, printed)
			testkit.Check(t, s.Verify(s.Ctx))
		})
	}
}

func checkNumbersAndEchoes(s *testkit.Store, printed []string) {
	t := s.TB
	t.Helper()
	numbers, echoes := s.RecordsOf(numbersTopic), s.RecordsOf(echoesTopic)
	for topic, records := range map[string][]brock.Record{numbersTopic: numbers, echoesTopic: echoes} {
		for i, r := range records {
			if string(r.Payload) != strconv.Itoa(i+1) {
				t.Fatalf("message %d of %s is %s", i+1, topic, r.Payload)
			}
		}
	}
	for _, line := range printed {
		if number, isSent := strings.CutPrefix(line, "sent "); isSent && testkit.Must(strconv.Atoi(number)) > len(numbers) {
			t.Fatalf("lost: %s", line)
		}
	}
	backlog := s.MustTopic(numbersTopic).Stats().Subscriptions[0].Backlog
	testkit.WantEqual(t, "numbers that are acked, against their echoes", len(numbers)-int(backlog), len(echoes))
	if len(echoes) > 0 {
		last := echoes[len(echoes)-1]
		testkit.WantEqual(t, "the last echo, against the last of its batch", string(last.Payload), last.Key)
	}
}

// awaitReminders stops the cron, and returns what has been released once a last message has followed all the others.
func awaitReminders(s *testkit.Store) []brock.Record {
	t, topic := s.TB, s.MustTopic(remindersTopic)
	t.Helper()
	testkit.Must(topic.Unschedule(s.Ctx, cronName))
	last := brock.Message{Key: "last", Schedule: &brock.Schedule{At: time.Now()}}
	for _, m := range testkit.Collect(t, topic.Scheduled(s.Ctx)) {
		if m.Next.After(last.Schedule.At) {
			last.Schedule.At = m.Next
		}
	}
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: remindersTopic, Name: "check", NonDurable: true, Mode: brock.Shared})
	testkit.Must(topic.Publish(s.Ctx, last))
	for testkit.Must(sub.Receive(s.Ctx)).Key != last.Key {
		continue
	}
	testkit.WantEqual(t, "messages left", topic.Stats().Scheduled, 0)
	released := s.RecordsOf(remindersTopic)
	return released[:len(released)-1]
}

// checkRemindersAreTimely checks that none is early, that equal times keep their order, and that the cron's turns only go forward.
func checkRemindersAreTimely(t *testing.T, released []brock.Record) {
	t.Helper()
	lastDueAt := map[string]string{}
	var lastTurn time.Time
	for _, r := range released {
		name, dueText := r.Properties[nameProperty], r.Properties[dueProperty]
		due := testkit.Must(time.Parse(time.RFC3339, dueText))
		switch {
		case r.PublishTime.Before(due):
			t.Fatalf("%s was due at %v, and released at %v", name, due, r.PublishTime)
		case name == cronName && !due.After(lastTurn):
			t.Fatalf("the turn of %v came after that of %v", due, lastTurn)
		case name == cronName:
			lastTurn = due
		case dueText != r.Key:
			t.Fatalf("%s was scheduled for %s, and released for %s", name, r.Key, dueText)
		case name <= lastDueAt[dueText]:
			t.Fatalf("%s came after %s, and both were due at %v", name, lastDueAt[dueText], due)
		default:
			lastDueAt[dueText] = name
		}
	}
}

// checkRemindersAreExact checks that each was released once, or never if it was cancelled.
func checkRemindersAreExact(t *testing.T, released []brock.Record, printed []string) {
	t.Helper()
	times := map[string]int{}
	for _, r := range released {
		times[r.Properties[nameProperty]]++
	}
	fates, counts := map[string]string{}, map[string]int{}
	for _, line := range printed {
		what, name, _ := strings.Cut(line, " ")
		counts[what]++
		if what != "sent" && fates[name] != "cancelled" {
			fates[name] = what
		}
	}
	for name, fate := range fates {
		inDoubt := fate == "cancelling" && times[name] <= 1
		if isRight := (fate == "cancelled" && times[name] == 0) || (fate != "cancelled" && times[name] == 1); !isRight && !inDoubt {
			t.Fatalf("%s was %s, and released %d times", name, fate, times[name])
		}
	}
	t.Logf("%d turns of the cron, and %v", times[cronName], counts)
}
