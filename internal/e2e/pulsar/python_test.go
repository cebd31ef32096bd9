package pulsar_test

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func python(ctx context.Context, t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	program := os.Getenv("BROCK_PULSAR_PYTHON")
	if program == "" {
		t.Skip("BROCK_PULSAR_PYTHON must name a Python that has pulsar-client and fastavro; .ci/run installs one")
	}
	return exec.CommandContext(ctx, program, append([]string{"-B", "-u", "testdata/" + script}, args...)...)
}

// runPython runs one function of scenarios.py, which makes its own assertions.
func runPython(t *testing.T, b *broker, scenario string, args ...string) {
	t.Helper()
	if out, err := python(b.Ctx, t, "scenarios.py", append([]string{scenario, b.url}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", scenario, err, out[max(len(out)-4000, 0):])
	}
}

func TestPythonExchangesMessagesWithTheLog(t *testing.T) {
	b := startBroker(t)
	message := brock.Message{Key: "k", Payload: []byte("hello"), Properties: map[string]string{"p": "é"}, EventTime: noon}
	testkit.Must(b.MustTopic("out").Publish(b.Ctx, message, brock.Message{Key: "empty", Payload: []byte{}}))
	runPython(t, b, "exchange")
	stored := b.RecordsOf("in")
	testkit.WantEqual(t, "the count", len(stored), 30)
	for _, r := range stored {
		testkit.WantEqual(t, "a message", r.Message, message)
	}
	testkit.WantEqual(t, "the backlog", b.MustTopic("out").Stats().Subscriptions[0].Backlog, 0)
}

func TestPythonsRefusedSendsFail(t *testing.T) {
	b := startBroker(t)
	testkit.Must(b.MustTopic("typed").RegisterSchema(b.Ctx, intSchema))
	b.MustConfigure("full", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}})
	b.Publish("full", "x")
	runPython(t, b, "refusals")
	for _, topic := range []string{"typed", "large", "bomb", "chunked", "far"} {
		testkit.WantList(t, topic, testkit.PayloadsOf(b.RecordsOf(topic)), "\x02")
	}
}

func TestDedupLosesNothingWhenPythonRenumbersItsMessages(t *testing.T) {
	b := startBroker(t)
	testkit.Must(b.MustTopic("typed").RegisterSchema(b.Ctx, intSchema))
	runPython(t, b, "renumbering")
	testkit.WantEqual(t, "the count", len(b.RecordsOf("typed")), 10)
}

func TestPythonReadsACompactedTopic(t *testing.T) {
	b := startBroker(t)
	topic := b.MustConfigure("t", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}})
	for _, m := range []brock.Message{{Key: "a", Payload: []byte("1")}, {Key: "b", Payload: []byte("1")}, {Key: "a", Payload: []byte("2")}, {Key: "b"}} {
		testkit.Must(topic.Publish(b.Ctx, m))
	}
	testkit.Must(topic.Compact(b.Ctx))
	runPython(t, b, "compacted")
	table := testkit.Must(topic.Table(b.Ctx))
	testkit.WantEqual(t, "keys after an empty payload has deleted the last", table.Len(), 0)
}

func TestPythonScenarios(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"modes", "redelivery", "seeking", "schemas", "old_letter", "waiting"} {
		t.Run(scenario, func(t *testing.T) {
			b := startBroker(t)
			b.Partitioned("parts", 3)
			runPython(t, b, scenario)
		})
	}
}
