package admin_test

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

func wantMetrics(tb testing.TB, s *service, lines ...string) {
	tb.Helper()
	scraped := answer(s.handler, signed(http.MethodGet, "/metrics", "")).Body.String()
	for _, line := range lines {
		if !strings.Contains(scraped, "\n"+line) {
			tb.Errorf("no line %s in:\n%s", line, scraped)
		}
	}
}

func TestMetrics(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		must(s.log.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 2, StalledAfter: time.Second}}))
		sub := s.fail("declined")
		s.publish("orders", make([]brock.Message, 5)...)
		must(0, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), nil))
		time.Sleep(7 * time.Second)
		must(s.log.Reap(s.ctx))

		const billing = `{subscription="billing",topic="public/default/orders"} `
		wantMetrics(t, s,
			`brock_published_total{topic="public/default/orders"} 6`,
			`brock_trimmed_total{reason="acked",topic="public/default/orders"} 1`,
			`brock_trimmed_total{reason="max_backlog",topic="public/default/orders"} 3`,
			"brock_delivered_total"+billing+"2\n",
			"brock_retries_total"+billing+"1\n",
			"brock_dead_lettered_total"+billing+"1\n",
			"brock_gap_events_total"+billing+"3\n",
			"brock_lag_messages"+billing+"2\n",
			"brock_oldest_unacked_age_seconds"+billing+"7\n",
			"brock_handler_seconds_count"+billing+"2\n",
			"brock_last_failure_timestamp_seconds"+billing+"9.466848e+08\n",
			`brock_kept_dead_letters{topic="public/default/orders-billing-DLQ"} 1`,
			"brock_writable 1", "brock_disk_bytes ", `brock_commit_seconds_bucket{le="0.001"} `)

		registry := prometheus.NewPedanticRegistry()
		must(0, registry.Register(admin.NewCollector(s.log, nil)))
		want(t, "lint", len(must(testutil.GatherAndLint(registry))), 0)
	})
}

func TestMetricsOfAFullDisk(t *testing.T) {
	t.Parallel()
	var free atomic.Int64
	free.Store(1 << 30)
	hooks := inject.Hooks{FreeSpace: func(string) (int64, error) { return free.Load(), nil }}
	s := &service{ctx: t.Context(), log: must(testkit.OpenWithHooks(t.TempDir(), brock.Options{Logger: slog.New(slog.DiscardHandler)}, hooks))}
	defer func() { must(0, s.log.Close()) }()
	s.handler = must(admin.NewHandler(s.log, admin.Options{Secret: secret}))
	orders := must(s.log.Topic(s.ctx, "orders"))
	const refused = `brock_publishes_refused_total{reason="disk_full"} `
	wantMetrics(t, s, "brock_writable 1", "brock_disk_full 0", refused+"0")

	free.Store(50_000_000)
	wantError(t, errorOf(orders.Publish(s.ctx, brock.Message{Payload: []byte("x")})), brock.ErrDiskFull, "")
	wantMetrics(t, s, "brock_writable 0", "brock_disk_full 1", "brock_disk_free_bytes 5e+07", refused+"1")
	free.Store(1 << 30)
	wantMetrics(t, s, "brock_writable 1", "brock_disk_full 0")
}

// replicate returns once the target has a snapshot.
func replicate(s *service, to replica.Target) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	replicator := must(replica.New(ctx, s.log, replica.Config{To: to}))
	stopped := testkit.InBackground(func() error { return replicator.Run(ctx) })
	must(0, replicator.Sync(ctx))
	return func() {
		cancel()
		must(0, <-stopped)
	}
}

func TestMetricsOfAReplica(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		target := testkit.NewMemoryTarget()
		defer replicate(s, target)()
		wantMetrics(t, s, "brock_replica_lag_seconds 0\n", "brock_replica_failing 0")
		target.SetUpload(testkit.Down)
		s.publish("orders", brock.Message{})
		time.Sleep(90 * time.Second)
		wantMetrics(t, s, "brock_replica_lag_seconds 90\n", "brock_replica_failing 1")
		target.SetUpload(nil)
	})
}

func TestTheAlertRulesUseMetricsThatExist(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		s.fail("declined")
		defer replicate(s, testkit.NewMemoryTarget())()
		manual := must(os.ReadFile("../docs/operations.md"))
		names := regexp.MustCompile(`brock_[a-z_]+`).FindAllString(string(manual), -1)
		want(t, "there are rules", len(names) > 5, true)
		wantMetrics(t, s, names...)
	})
}
