package brock_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/killtest"
)

var kills = flag.Int("kills", 8, "how often each kill test kills its child process")

// children holds the programs that the test binary can become. Each runs until it is killed.
var children = map[string]func(dir string){
	"traffic":        func(dir string) { traffic(dir, brock.Options{}) },
	"traffic-nosync": func(dir string) { traffic(dir, brock.Options{NoSync: true}) },
}

func TestMain(m *testing.M) {
	if child, dir, ok := strings.Cut(os.Getenv("BROCK_TEST_CHILD"), "="); ok {
		children[child](dir)
		return
	}
	m.Run()
}

func childCommand(t *testing.T, child, dir string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "BROCK_TEST_CHILD="+child+"="+dir)
	return cmd
}

const trafficBatch = 5

var trafficSubscription = brock.SubscriptionConfig{Topic: "t", Name: "s", Mode: brock.Shared}

// traffic publishes batches and acks some of them, leaving holes, and prints what was confirmed.
func traffic(dir string, opts brock.Options) {
	ctx := context.Background()
	fmt.Println("opening")
	log := must(brock.Open(dir, opts))
	sub := must(log.Subscribe(ctx, trafficSubscription))
	topic := must(log.Topic(ctx, "t"))
	for range 3 {
		go func() {
			for {
				tag := fmt.Sprint(rand.Uint64())
				batch := make([]brock.Message, trafficBatch)
				for i := range batch {
					// Large enough that checkpoints are under way at many of the kills.
					batch[i] = brock.Message{Key: tag, Payload: []byte(strings.Repeat(tag, 400))}
				}
				fmt.Println("published", must(topic.Publish(ctx, batch...))[0].Seq, tag)
			}
		}()
	}
	for {
		for _, d := range must(sub.ReceiveBatch(ctx, 50)) {
			if d.ID.Seq%7 != 0 {
				continue
			}
			if err := sub.Ack(ctx, d); err != nil {
				panic(err)
			}
			fmt.Println("acked", d.ID.Seq)
		}
	}
}

func TestKillLosesNoConfirmedPublishOrAck(t *testing.T) {
	t.Parallel()
	for _, child := range []string{"traffic", "traffic-nosync"} {
		t.Run(child, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, 2))
			var s *store
			var printed []string
			for kill := range *kills {
				if kill%4 == 0 { // a store is killed four times over, and checked after every second
					s, printed = openStore(t, brock.Options{}), nil
					check(t, s.Close())
				}
				lines, delay := 1+random.IntN(2)*random.IntN(600), time.Duration(random.IntN(30_000))*time.Microsecond
				printed = append(printed, killtest.After(t, childCommand(t, child, s.dir), lines, delay)...)
				if kill%2 == 1 {
					s.open()
					checkTraffic(t, s, printed)
					check(t, s.Close())
				}
			}
		})
	}
}

func checkTraffic(t *testing.T, s *store, printed []string) {
	t.Helper()
	records := collect(t, s.topic("t").Read(s.ctx, brock.ReadOptions{}))
	if len(records)%trafficBatch != 0 {
		t.Fatalf("%d messages are not whole batches", len(records))
	}
	for i, r := range records {
		if r.ID.Seq != uint64(i+1) || r.Key != records[i-i%trafficBatch].Key || string(r.Payload) != strings.Repeat(r.Key, 400) {
			t.Fatalf("message %d is %v with key %s", i+1, r.ID, r.Key)
		}
	}
	unacked := map[uint64]bool{}
	for sub := s.subscribe(trafficSubscription); int64(len(unacked)) < sub.Stats().Backlog; {
		for _, d := range must(sub.ReceiveBatch(s.ctx, 1000)) {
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
