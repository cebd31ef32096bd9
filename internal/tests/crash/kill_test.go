package crash_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/killtest"
	storage "github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

var kills = flag.Int("kills", 20, "how often each kill test kills its child process")

func init() {
	children["traffic"] = func(dir string) { traffic(dir, brock.Options{}, reportAtOnce) }
	children["traffic-nosync"] = func(dir string) { traffic(dir, brock.Options{NoSync: true}, reportAtOnce) }
	children["traffic-encrypted"] = func(dir string) {
		traffic(dir, brock.Options{Keys: keysUpTo(testkit.Must(strconv.Atoi(os.Getenv("BROCK_TEST_KEY"))))}, reportAtOnce)
	}
	children["traffic-replicated"] = func(dir string) { traffic(dir, brock.Options{NoSync: true}, reportOnceReplicated) }
}

// A reporter returns the function that tells the parent what a Log has confirmed.
type reporter func(*brock.Log) func(words ...any)

func reportAtOnce(*brock.Log) func(...any) { return func(words ...any) { fmt.Println(words...) } }

func replicaBeside(dir string) replica.Target { return replica.Dir(dir + ".replica") }

// reportOnceReplicated replicates the Log, and reports only what a Sync has confirmed.
func reportOnceReplicated(log *brock.Log) func(...any) {
	ctx := context.Background()
	replicator := testkit.Must(replica.New(ctx, log, replica.Config{To: replicaBeside(log.Dir())}))
	go func() { panic(replicator.Run(ctx)) }()
	return func(words ...any) {
		testkit.Must(0, replicator.Sync(ctx))
		fmt.Println(words...)
	}
}

// keysUpTo makes each child rotate the key. A kill may come before it has, so it gets those of the children before it too.
func keysUpTo(kill int) *brock.Keys { return testkit.Keys(kill, kill-1, kill-2) }

const (
	trafficBatch  = 5
	trafficRepeat = 50
)

var trafficSubscription = brock.SubscriptionConfig{Topic: "t", Name: "s", Mode: brock.Shared}

// publishTraffic publishes batches until one fails, and reports those that were confirmed.
func publishTraffic(ctx context.Context, topic *brock.Topic, report func(...any)) error {
	for {
		tag := fmt.Sprint(rand.Uint64())
		m := brock.Message{Key: tag, Payload: []byte(strings.Repeat(tag, trafficRepeat))}
		ids, err := topic.Publish(ctx, slices.Repeat([]brock.Message{m}, trafficBatch)...)
		if err != nil {
			return err
		}
		report("published", ids[0].Seq, tag)
	}
}

// ackTraffic acks every seventh message, leaving holes, until a call fails.
func ackTraffic(ctx context.Context, sub *brock.Subscription, report func(...any)) error {
	for {
		ds, err := sub.ReceiveBatch(ctx, 50)
		if err != nil {
			return err
		}
		for _, d := range ds {
			if d.ID.Seq%7 != 0 {
				continue
			}
			if err := sub.Ack(ctx, d); err != nil {
				return err
			}
			report("acked", d.ID.Seq)
		}
	}
}

// trafficPage is the message with that sequence on the compacted topic. Some are late, and some are tombstones.
func trafficPage(seq uint64) brock.Record {
	random := rand.New(rand.NewPCG(seq, 0))
	m := brock.Message{Key: fmt.Sprint(random.IntN(40)), EventTime: time.Unix(int64(seq)+random.Int64N(60), 0)}
	if random.IntN(5) > 0 {
		m.Payload = []byte(strings.Repeat(fmt.Sprint(seq, " "), trafficRepeat))
	}
	return brock.Record{Message: m, ID: brock.ID{Seq: seq}}
}

// killAims are the activities that kills are aimed at. A publish is always under way, so that aim is anywhere.
var killAims = []string{"open", "checkpoint", "compact", "reap", "scrub", "publish"}

// A fuse kills its process soon after an activity begins for the nth time. The
// parent cannot aim as well, since most activities end before it hears of them.
type fuse struct {
	aim   string
	left  atomic.Int64
	delay time.Duration
}

func (f *fuse) begin(activity string) {
	fmt.Println("begin", activity)
	if activity == f.aim && f.left.Add(-1) == 0 {
		time.AfterFunc(f.delay, func() { _ = testkit.Must(os.FindProcess(os.Getpid())).Kill() }) // nobody is left to hear of it
	}
}

func (f *fuse) during(activity string, do func()) {
	f.begin(activity)
	do()
	fmt.Println("end", activity)
}

// traffic publishes, acks, compacts and reaps, all at once, and prints what was confirmed.
func traffic(dir string, opts brock.Options, newReport reporter) {
	ctx := context.Background()
	var f fuse
	var nth int64
	_, _ = fmt.Sscan(os.Getenv("BROCK_TEST_FUSE"), &f.aim, &nth, &f.delay) // without one, only the parent kills
	f.left.Store(nth)

	// Anything on stderr fails the test, and a warning about a half-written commit should not.
	opts.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	var log *brock.Log
	hooks := inject.Hooks{CheckpointAt: 64 << 10, SpillKeysAt: 50, StoreStep: func(step storage.Step) error {
		switch step {
		case storage.StepData:
			f.begin("checkpoint")
		case storage.StepWitness:
			fmt.Println("end checkpoint")
		}
		return nil
	}}
	// Every other process makes its snapshots by folding, as one with a large state does.
	hooks.AlwaysFold = f.delay%2 == 1
	if f.delay%3 == 1 {
		hooks.BypassAt = 1000
	}
	f.during("open", func() { log = testkit.Must(testkit.OpenWithHooks(dir, opts, hooks)) })
	report := newReport(log)
	sub, topic := testkit.Must(log.Subscribe(ctx, trafficSubscription)), testkit.Must(log.Topic(ctx, "t"))
	pages := testkit.Must(log.ConfigureTopic(ctx, pagesTopic, brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
	for range 2 {
		go func() { panic(publishTraffic(ctx, topic, report)) }()
	}
	go func() { panic(ackTraffic(ctx, sub, report)) }()
	go func() {
		for {
			f.during("compact", func() { testkit.Must(pages.Compact(ctx)) })
			horizon := pages.Stats().Horizons[0]
			report("compacted", horizon)
			f.during("reap", func() { testkit.Must(log.Reap(ctx)) })
			report("reaped", horizon)
			if f.aim == "scrub" {
				f.during("scrub", func() { testkit.Must(0, log.Scrub(ctx)) })
			}
		}
	}()
	for head := pages.Stats().Heads[0]; ; {
		var batch []brock.Message
		for range trafficBatch {
			head++
			batch = append(batch, trafficPage(head).Message)
		}
		f.during("publish", func() { testkit.Must(pages.Publish(ctx, batch...)) })
		report("paged", head)
	}
}

func TestKillLosesNoConfirmedPublishOrAck(t *testing.T) {
	t.Parallel()
	total := testkit.FlagSize("kills", *kills, 3)
	for i, child := range []string{"traffic", "traffic-nosync", "traffic-encrypted", "traffic-replicated"} {
		t.Run(child, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, uint64(i)))
			landed := map[string]int{}
			for first := 0; first < total && !t.Failed(); first += 4 {
				// A store is killed four times over, from its creation on, and checked after every second.
				t.Run(fmt.Sprint(first), func(t *testing.T) {
					s := &testkit.Store{TB: t, Ctx: t.Context(), Path: t.TempDir(), Opts: brock.Options{Logger: slog.New(slog.DiscardHandler)}}
					var printed []string
					for kill := first; kill < min(first+4, total); kill++ {
						lines := killTraffic(t, child, s.Path, kill, random)
						countUnfinished(landed, lines)
						printed = append(printed, lines...)
						if kill%2 == 1 || kill == total-1 {
							if child == "traffic-encrypted" {
								s.Opts.Keys = keysUpTo(kill)
							}
							if child == "traffic-replicated" {
								testkit.Check(t, os.RemoveAll(s.Path))
								testkit.Must(replica.Restore(s.Ctx, replicaBeside(s.Path), s.Path, replica.RestoreOptions{IfMissing: true}))
							}
							s.Open()
							checkTraffic(s, printed)
							checkPages(s, printed)
							testkit.Check(t, s.Close())
						}
					}
				})
			}
			t.Logf("of %d kills, these landed inside each activity: %v", total, landed)
			for _, aim := range killAims {
				if landed[aim] == 0 && total >= 100 { // fewer could all miss by chance
					t.Errorf("no kill landed in %s", aim)
				}
			}
		})
	}
}

// killTraffic runs the child until its fuse kills it, and returns what it printed.
func killTraffic(t *testing.T, child, dir string, kill int, random *rand.Rand) []string {
	t.Helper()
	aim := killAims[kill%len(killAims)]
	nth, within := 1+random.IntN(4), 3*time.Millisecond
	switch aim {
	case "open":
		nth, within = 1, time.Millisecond<<random.IntN(6)
	case "scrub":
		nth, within = 1, 20*time.Millisecond<<random.IntN(6)
	case "publish":
		nth = 1 + random.IntN(60)
	}
	cmd := killtest.Child(t, child, dir)
	cmd.Env = append(cmd.Env, fmt.Sprintf("BROCK_TEST_FUSE=%s %d %d", aim, nth, random.Int64N(int64(within))), fmt.Sprint("BROCK_TEST_KEY=", kill))
	start := time.Now()
	printed := killtest.After(t, cmd, 1, time.Minute)
	if time.Since(start) >= time.Minute {
		t.Fatalf("the child hung before %s number %d", aim, nth)
	}
	return printed
}

func countUnfinished(counts map[string]int, printed []string) {
	for _, line := range printed {
		if activity, ok := strings.CutPrefix(line, "begin "); ok {
			counts[activity]++
		} else if activity, ok := strings.CutPrefix(line, "end "); ok {
			counts[activity]--
		}
	}
}

// checkPages compares both views of the compacted topic with the model's.
func checkPages(s *testkit.Store, printed []string) {
	t, topic := s.TB, s.MustTopic(pagesTopic)
	t.Helper()
	stats := topic.Stats()
	p := modelPartition{floor: uint64(stats.Trimmed.Compacted), horizon: stats.Horizons[0]}
	for seq := range stats.Heads[0] {
		p.all = append(p.all, trafficPage(seq+1))
	}
	if p.head()%trafficBatch != 0 || p.horizon%trafficBatch != 0 {
		t.Fatalf("head %d or horizon %d is inside a batch", p.head(), p.horizon)
	}
	reached := map[string]uint64{"paged": p.head(), "compacted": p.horizon, "reaped": p.floor}
	for _, line := range printed {
		what, number, _ := strings.Cut(line, " ")
		if got, ok := reached[what]; ok && got < testkit.Must(strconv.ParseUint(number, 10, 64)) {
			t.Fatalf("lost: %s, as it is at %d", line, got)
		}
	}
	var got, want facts
	for _, compacted := range []bool{false, true} {
		got.addRead(pagesTopic, compacted, testkit.Collect(t, topic.Read(s.Ctx, brock.ReadOptions{Compacted: compacted})))
		want.addRead(pagesTopic, compacted, p.read(compacted))
	}
	if !got.same(want) {
		t.Fatalf("with floor %d and horizon %d, reads lack %q and have %q", p.floor, p.horizon, want.without(got), got.without(want))
	}
}

func checkTraffic(s *testkit.Store, printed []string) {
	t := s.TB
	t.Helper()
	records := testkit.Collect(t, s.MustTopic("t").Read(s.Ctx, brock.ReadOptions{}))
	if len(records)%trafficBatch != 0 {
		t.Fatalf("%d messages are not whole batches", len(records))
	}
	for i, r := range records {
		if r.ID.Seq != uint64(i+1) || r.Key != records[i-i%trafficBatch].Key || string(r.Payload) != strings.Repeat(r.Key, trafficRepeat) {
			t.Fatalf("message %d is %v with key %s", i+1, r.ID, r.Key)
		}
	}
	unacked := map[uint64]bool{}
	for sub := s.MustSubscribe(trafficSubscription); int64(len(unacked)) < sub.Stats().Backlog; {
		for _, d := range testkit.Must(sub.ReceiveBatch(s.Ctx, 1000)) {
			unacked[d.ID.Seq] = true
		}
	}
	for _, r := range records {
		if r.ID.Seq%7 != 0 && !unacked[r.ID.Seq] {
			t.Fatalf("message %d was never acked, but is not delivered", r.ID.Seq)
		}
	}
	for _, line := range printed {
		var what, tag string
		var seq uint64
		_, _ = fmt.Sscan(line, &what, &seq, &tag) // lines have one to three fields
		if what == "published" && (seq > uint64(len(records)) || records[seq-1].Key != tag) || what == "acked" && unacked[seq] {
			t.Fatalf("lost: %s", line)
		}
	}
}
