package workers

// These have real processes and real sockets.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/killtest"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/remote"
)

func TestMain(m *testing.M) { killtest.Main(m, killtest.Programs{"server": serveUntilKilled}) }

// serveUntilKilled serves the socket and TCP, and prints its URL. It answers each line of its input with its memory in MB.
func serveUntilKilled(dir string) {
	log := testkit.Must(brock.Open(dir, brock.Options{Logger: quiet, DefaultTopic: brock.TopicConfig{Partitions: 3, Retention: keepAll.Retention}}))
	go func() { panic(admin.ServeSocket(context.Background(), log, admin.Options{})) }()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		panic(http.Serve(listener, testkit.Must(admin.NewHandler(log, admin.Options{Secret: secret}))))
	}()
	fmt.Println("http://" + listener.Addr().String())
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		fmt.Println(testkit.StatusMB("VmRSS"))
	}
}

type server struct {
	*exec.Cmd
	url    string
	memory func() float64
}

func startServer(tb testing.TB, dir string) *server {
	tb.Helper()
	s := &server{Cmd: killtest.Child(tb, "server", dir)}
	s.Stderr = tb.Output()
	in, out := testkit.Must(s.StdinPipe()), bufio.NewReader(testkit.Must(s.StdoutPipe()))
	testkit.Check(tb, s.Start())
	tb.Cleanup(s.kill)
	testkit.Must(fmt.Fscanln(out, &s.url))
	s.memory = func() (mb float64) {
		testkit.Must(fmt.Fprintln(in))
		testkit.Must(fmt.Fscanln(out, &mb))
		return mb
	}
	return s
}

func (s *server) kill() {
	_ = s.Process.Kill() // it may have ended
	_ = s.Wait()
}

func TestKillsOfTheServerRepeatNoPublishAndNoOutput(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(20, 20))
	client := testkit.Must(remote.Open(remote.Options{URL: "unix:" + dir, Logger: quiet}))
	defer func() { testkit.Check(t, client.Close()) }()
	running := startServer(t, dir)
	orders := testkit.Must(client.Publisher(t.Context(), "orders"))
	cfg := testkit.BillingConfig(brock.KeyShared)
	cfg.Workers = 4
	billing := testkit.Must(client.Subscriber(t.Context(), cfg))
	go func() {
		_ = billing.Run(t.Context(), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", d.Message)
			return nil
		})
	}()

	var publishers sync.WaitGroup
	var stopped atomic.Bool
	confirmed, progress := make([][]brock.ID, 8), make(chan struct{})
	for i := range confirmed {
		publishers.Go(func() {
			for n := 0; !stopped.Load(); n++ {
				confirmed[i] = append(confirmed[i], testkit.Must(orders.Publish(t.Context(), brock.Message{Key: fmt.Sprint(i), Payload: fmt.Append(nil, n)}))...)
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		})
	}
	for range testkit.Size(8, 2) {
		for range 50 + random.IntN(200) {
			<-progress
		}
		running.kill()
		running = startServer(t, dir)
	}
	stopped.Store(true)
	publishers.Wait()

	total := 0
	for _, ids := range confirmed {
		total += len(ids)
	}
	for _, topic := range []string{"orders", "invoices"} {
		records := followFor(t, client, topic, total)
		next := map[string]int{}
		for _, r := range records {
			var i int
			testkit.Must(fmt.Sscan(r.Key, &i))
			if n := next[r.Key]; string(r.Payload) != fmt.Sprint(n) || topic == "orders" && r.ID != confirmed[i][n] {
				t.Fatalf("%s: key %s has %s at %v, where %d is due", topic, r.Key, r.Payload, r.ID, n)
			}
			next[r.Key]++
		}
		testkit.WantEqual(t, "messages in "+topic, len(records), total)
	}
}

// followFor returns all that a topic holds, once that is at least count messages.
func followFor(t *testing.T, client *remote.Client, topic string, count int) (records []brock.Record) {
	t.Helper()
	enough := make(chan struct{})
	f := testkit.Must(client.Follow(t.Context(), topic, func(r brock.Record) {
		if records = append(records, r); len(records) == count {
			close(enough)
		}
	}))
	select {
	case <-enough:
	case <-time.After(time.Minute):
		t.Errorf("%s never got %d messages", topic, count)
	}
	testkit.Check(t, errors.Join(f.Sync(t.Context()), f.Close()))
	return records
}

func TestServeSocketEndsItsStreamsBeforeItReturns(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	serving, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- admin.ServeSocket(serving, s.Log, admin.Options{}) }()
	client := testkit.Must(remote.Open(remote.Options{URL: "unix://" + s.Path + "/admin.sock", Logger: quiet}))
	defer func() { testkit.Check(t, client.Close()) }()
	testkit.Must(testkit.Must(client.Publisher(t.Context(), "orders")).Publish(t.Context(), texts("a")...))
	billing := testkit.Must(client.Subscriber(t.Context(), testkit.BillingConfig(brock.Exclusive)))
	go func() {
		_ = billing.Run(t.Context(), func(context.Context, *brock.Delivery) error {
			stop()
			return nil
		})
	}()
	testkit.Check(t, <-served)
	stats := s.MustTopic("orders").Stats().Subscriptions[0]
	testkit.WantEqual(t, "consumers and backlog", []int{stats.Consumers, int(stats.Backlog)}, []int{0, 0})
}

func dialServer(b *testing.B, s *server) func() *remote.Client {
	b.Helper()
	operator := api.Client{Base: s.url, Secret: secret, Transport: http.DefaultTransport}
	token := testkit.Must(operator.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Publish: []string{"*"}, Consume: []string{"*"}}))
	return func() *remote.Client {
		client := testkit.Must(remote.Open(remote.Options{URL: s.url, Token: token.Secret, Logger: quiet}))
		b.Cleanup(func() { _ = client.Close() })
		return client
	}
}

// BenchmarkAThousandIdleWorkers reports the server's whole memory, after each has handled a message and then waited through some heartbeats.
func BenchmarkAThousandIdleWorkers(b *testing.B) {
	const workers = 1000
	for b.Loop() {
		s := startServer(b, b.TempDir())
		dial := dialServer(b, s)
		b.ReportMetric(s.memory(), "MB-before")
		var busy sync.WaitGroup
		busy.Add(workers)
		for range workers {
			sub := testkit.Must(dial().Subscriber(b.Context(), testkit.BillingConfig(brock.Shared)))
			go func() {
				_ = sub.Run(b.Context(), func(context.Context, *brock.Delivery) error {
					busy.Done()
					busy.Wait()
					return nil
				})
			}()
		}
		testkit.Must(testkit.Must(dial().Publisher(b.Context(), "orders")).Publish(b.Context(), texts(numbers(workers)...)...))
		busy.Wait()
		most := 0.0
		for range 60 {
			time.Sleep(time.Second)
			most = max(most, s.memory())
		}
		b.ReportMetric(most, "MB")
	}
}
