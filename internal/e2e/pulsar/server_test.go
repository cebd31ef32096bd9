package pulsar_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	front "github.com/brock/brock/pulsar"
)

// patience bounds each test. Nothing waits for it unless the test fails.
const patience = 2 * time.Minute

var scratch string // a directory that lasts for all the tests

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := roles[role](); err != nil {
			fmt.Fprintln(os.Stderr, role+":", err)
			os.Exit(1)
		}
		return
	}
	scratch = testkit.Must(os.MkdirTemp("", "brock-pulsar-"))
	defer func() { _ = os.RemoveAll(scratch) }()
	m.Run()
}

// roleVariable has the test binary run one of the roles, and no test.
const roleVariable = "BROCK_TEST_ROLE"

var roles = map[string]func() error{}

var buildCommand = sync.OnceValues(func() (string, error) {
	program := filepath.Join(scratch, "brock")
	out, err := exec.CommandContext(context.Background(), "go", "build", "-C", "../../..", "-o", program, "./cmd/brock").CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return program, err
})

// A broker is a store in the test's process that serves Pulsar's clients, and one such client.
type broker struct {
	*testkit.Store
	t      *testing.T
	url    string
	client pulsar.Client
	book   *testkit.LogBook
}

func startBroker(t *testing.T) *broker {
	t.Helper()
	t.Parallel()
	book := new(testkit.LogBook)
	b := &broker{Store: testkit.OpenStore(t, brock.Options{Logger: book.Logger(), MaxMessageBytes: 1 << 20}), t: t, book: book}
	b.Ctx = withPatience(t)
	listener := listen(t)
	b.url = "pulsar://" + listener.Addr().String()
	serve(t, b.Log, listener, front.Options{NoAuth: true})
	b.client = connect(t, pulsar.ClientOptions{URL: b.url})
	return b
}

func withPatience(tb testing.TB) context.Context {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	return ctx
}

func listen(tb testing.TB) net.Listener {
	tb.Helper()
	return testkit.Must(new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0"))
}

// freeAddress is for a server that has to come back at the same one.
func freeAddress(tb testing.TB) string {
	tb.Helper()
	listener := listen(tb)
	testkit.Check(tb, listener.Close())
	return listener.Addr().String()
}

func serve(t *testing.T, log *brock.Log, listener net.Listener, opts front.Options) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- front.Serve(ctx, log, listener, opts) }()
	t.Cleanup(func() {
		stop()
		testkit.Check(t, <-served)
	})
}

func connect(tb testing.TB, opts pulsar.ClientOptions) pulsar.Client {
	tb.Helper()
	opts.Logger = pulsarlog.NewLoggerWithSlog(slog.New(slog.DiscardHandler))
	client := testkit.Must(pulsar.NewClient(opts))
	tb.Cleanup(client.Close)
	return client
}

func (b *broker) producer(opts pulsar.ProducerOptions) pulsar.Producer {
	b.t.Helper()
	p, err := b.client.CreateProducer(opts)
	testkit.Check(b.t, err)
	return p
}

func (b *broker) consumer(opts pulsar.ConsumerOptions) pulsar.Consumer {
	b.t.Helper()
	opts.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	c, err := b.client.Subscribe(opts)
	testkit.Check(b.t, err)
	return c
}

func (b *broker) send(p pulsar.Producer, m pulsar.ProducerMessage) pulsar.MessageID {
	b.t.Helper()
	id, err := p.Send(b.Ctx, &m)
	testkit.Check(b.t, err)
	return id
}

// sendTogether leaves it to the client to batch the messages.
func (b *broker) sendTogether(p pulsar.Producer, messages ...pulsar.ProducerMessage) []pulsar.MessageID {
	b.t.Helper()
	ids := make([]pulsar.MessageID, len(messages))
	var sending sync.WaitGroup
	for i := range messages {
		sending.Add(1)
		p.SendAsync(b.Ctx, &messages[i], func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			defer sending.Done()
			if ids[i] = id; err != nil {
				b.t.Error(err)
			}
		})
	}
	testkit.Check(b.t, p.FlushWithCtx(b.Ctx))
	sending.Wait()
	return ids
}

func (b *broker) receive(c pulsar.Consumer) pulsar.Message {
	b.t.Helper()
	m, err := c.Receive(b.Ctx)
	testkit.Check(b.t, err)
	return m
}

func wantText(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error with %q", err, phrase)
	}
}

// A process is a child that the test has started.
type process struct {
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

// start has the child killed when the test ends, and shows its stderr if that has failed.
func start(tb testing.TB, cmd *exec.Cmd) *process {
	tb.Helper()
	stderr := new(strings.Builder)
	cmd.Stderr = stderr
	p := &process{cmd, bufio.NewScanner(testkit.Must(cmd.StdoutPipe()))}
	testkit.Check(tb, cmd.Start())
	tb.Cleanup(func() {
		p.kill()
		if tb.Failed() {
			tb.Logf("%s:\n%.8000s", cmd.Args, stderr)
		}
	})
	return p
}

// kill may be called again, so it ignores errors.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) line(tb testing.TB) string {
	tb.Helper()
	if !p.lines.Scan() {
		tb.Fatalf("%s has ended", p.cmd.Args)
	}
	return p.lines.Text()
}

// A served is what "brock serve --json" says when it is ready.
type served struct {
	URL       string `json:"url"`
	PulsarURL string `json:"pulsarUrl"`
}

func startCommand(tb testing.TB, dir string, flags ...string) (*process, served) {
	tb.Helper()
	args := append([]string{"serve", "--json", "--dir", dir}, flags...)
	p := start(tb, exec.CommandContext(tb.Context(), testkit.Must(buildCommand()), args...))
	var at served
	testkit.Check(tb, json.Unmarshal([]byte(p.line(tb)), &at))
	return p, at
}
