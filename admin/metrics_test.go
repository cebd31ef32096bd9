package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
)

func wantMetrics(t *testing.T, s *service, lines ...string) {
	t.Helper()
	scraped := answer(s.handler, signed(http.MethodGet, "/metrics", "")).Body.String()
	for _, line := range lines {
		if !strings.Contains(scraped, "\n"+line) {
			t.Errorf("no line %s in:\n%s", line, scraped)
		}
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &service{ctx: t.Context(), log: openLog(t, t.TempDir())}
		s.handler = must(admin.NewHandler(s.log, admin.Options{Secret: secret}))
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
			"brock_writable 1", "brock_disk_bytes ", `brock_commit_seconds_bucket{le="0.001"} `)

		registry := prometheus.NewPedanticRegistry()
		must(0, registry.Register(admin.NewCollector(s.log, nil)))
		want(t, "lint", len(must(testutil.GatherAndLint(registry))), 0)
	})
}
