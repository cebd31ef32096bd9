package brock_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
)

func init() { children["poisoned"] = poisoned }

const poisonedMessages = 300

func poisonedConfigs(maxAttempts int) []brock.SubscriptionConfig {
	return []brock.SubscriptionConfig{
		{Topic: "t", Name: "victim", Mode: brock.Shared, Workers: 4, Retry: brock.Retry{MaxAttempts: maxAttempts}},
		{Topic: "t", Name: "bystander", Mode: brock.Shared, Workers: 4, Retry: brock.Retry{MaxAttempts: 1}},
	}
}

// poisoned runs both subscriptions until they have no backlog. The victim dies of
// the payload "poison", and the bystander is slow enough to be caught with messages in hand.
func poisoned(dir string) {
	ctx, stop := context.WithCancel(context.Background())
	log := must(brock.Open(dir, brock.Options{}))
	var runs sync.WaitGroup
	var subs []*brock.Subscription
	for _, cfg := range poisonedConfigs(must(strconv.Atoi(os.Getenv("MAX_ATTEMPTS")))) {
		sub := must(log.Subscribe(ctx, cfg))
		subs = append(subs, sub)
		runs.Go(func() {
			_ = sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
				if cfg.Name == "bystander" {
					time.Sleep(2 * time.Millisecond)
				} else if string(d.Payload) == "poison" {
					os.Exit(9)
				}
				return nil
			})
		})
	}
	for range time.Tick(time.Millisecond) {
		if subs[0].Stats().Backlog+subs[1].Stats().Backlog == 0 {
			break
		}
	}
	stop()
	runs.Wait()
	if err := log.Close(); err != nil {
		panic(err)
	}
}

func TestAMessageThatKillsTheProcessIsDeadLetteredAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ maxAttempts, poisonAt, starts int }{{1, 1, 5}, {1, 200, 5}, {4, 40, 7}} {
		t.Run(fmt.Sprintf("MaxAttempts=%d,message=%d", c.maxAttempts, c.poisonAt), func(t *testing.T) {
			t.Parallel()
			s := openStore(t, brock.Options{})
			for _, cfg := range poisonedConfigs(c.maxAttempts) {
				s.subscribe(cfg)
			}
			payloads := make([]string, poisonedMessages)
			payloads[c.poisonAt-1] = "poison"
			s.publish("t", payloads...)
			check(t, s.Close())

			starts := 1
			for ; ; starts++ {
				cmd := childCommand(t, "poisoned", s.dir)
				cmd.Env = append(cmd.Env, fmt.Sprint("MAX_ATTEMPTS=", c.maxAttempts))
				out, err := cmd.CombinedOutput()
				if err == nil {
					break
				}
				if cmd.ProcessState.ExitCode() != 9 || starts >= c.maxAttempts+4 {
					t.Fatalf("start %d: %v\n%s", starts, err, out)
				}
			}
			wantEqual(t, "starts", starts, c.starts)
			s.open()
			wantList(t, "the bystander's letters", collect(t, s.topic("t").DeadLetters(s.ctx, "bystander")))
			letters := collect(t, s.topic("t").DeadLetters(s.ctx, "victim"))
			if len(letters) != 1 || letters[0].OriginID.Seq != uint64(c.poisonAt) || !strings.Contains(letters[0].Cause, "process died") {
				t.Errorf("got letters %+v", letters)
			}
		})
	}
}

// crashedCopy opens a copy of the store as it is on disk now, as if the process had died.
func (s *store) crashedCopy() *store {
	copied := &store{tb: s.tb, ctx: s.ctx, dir: s.tb.TempDir(), opts: s.opts}
	check(s.tb, os.CopyFS(copied.dir, os.DirFS(s.dir)))
	copied.open()
	s.tb.Cleanup(func() { _ = copied.Close() })
	return copied
}

// crashTwice leaves as suspects the messages that a Run had within reach.
func (s *store) crashTwice(cfg brock.SubscriptionConfig) *store {
	for range 2 {
		s.startRun(s.subscribe(cfg), untilCancelled)
		time.Sleep(time.Second)
		s = s.crashedCopy()
	}
	return s
}

func TestSlowSuspectsNeverOverlapAndTheirRetriesHoldNobodyBack(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.Workers, cfg.AckTimeout, cfg.Retry.Backoff = 2, brock.Unlimited, time.Hour
		s.publish("orders", "a", "a")
		s = s.crashTwice(cfg)
		r := s.startRun(s.subscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			if d.Attempt > 1 {
				return untilCancelled(ctx, d)
			}
			time.Sleep(5 * time.Minute)
			return errDeclined
		})
		time.Sleep(2 * time.Hour)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "a#1 at 5m0s", "a#2 at 1h5m0s", "a#2 at 1h10m0s")
		check(t, r.stop())
	})
}

func TestASuspectThatIsStoppedOrStuckCostsNoAttemptAndBlocksNobodyForLong(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.AckTimeout, cfg.Retry.MaxAttempts = brock.Unlimited, 1
		s.publish("orders", "slow")
		s = s.crashTwice(cfg)

		sub := s.subscribe(cfg)
		suspect := s.startRun(sub, untilCancelled)
		s.publish("other", "healthy")
		other := s.startRun(s.subscribe(brock.SubscriptionConfig{Topic: "other", Name: "s", Start: brock.Earliest}), alwaysAck)
		time.Sleep(2 * time.Minute)
		wantList(t, "the suspect", suspect.seen(), "slow#1 at 0s")
		wantList(t, "the other subscription", other.seen(), "healthy#1 at 1m0s")

		check(t, suspect.stop())
		s.reopen()
		s.wantReady(s.subscribe(cfg), "slow#1")
	})
}
