package pulsar_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"golang.org/x/sync/errgroup"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	front "github.com/brock/brock/pulsar"
)

const (
	inbox   = "persistent://mesh/inboxes/pages"
	letters = "persistent://mesh/relays/pages-processor-DLQ"
	store   = "persistent://mesh/stores/pages"
	outbox  = "persistent://mesh/outboxes/pages"
)

func init() { roles["service"] = runService }

// runService is a Go service that embeds the Log and serves it. Once the mesh is set up, its handler passes the store on to the outbox.
func runService() error {
	dir, address, web, isSetUp := os.Args[1], os.Args[2], os.Args[3], os.Args[4] == "true"
	log, err := brock.Open(dir, brock.Options{})
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(context.Background())
	opts := front.Options{NoAuth: true}
	clients, admins := testkit.Must(new(net.ListenConfig).Listen(ctx, "tcp", address)), testkit.Must(new(net.ListenConfig).Listen(ctx, "tcp", web))
	admin := http.Server{Handler: testkit.Must(front.NewAdminHandler(log, opts)), ReadHeaderTimeout: patience}
	running.Go(func() error { return front.Serve(ctx, log, clients, opts) })
	running.Go(func() error { return admin.Serve(admins) })
	if isSetUp {
		sub := testkit.Must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: store, Name: "renderer", Start: brock.Earliest}))
		running.Go(func() error {
			return sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
				d.Emit(outbox, brock.Message{Key: d.Key, Payload: d.Payload, EventTime: d.EventTime})
				return nil
			})
		})
	}
	fmt.Println("ready")
	return running.Wait()
}

// setUpMesh does what StreamX's pulsar-init does.
func setUpMesh(ctx context.Context, t *testing.T, admin pulsaradmin.Client, web string) {
	t.Helper()
	testkit.Check(t, admin.Tenants().Create(utils.TenantData{Name: "mesh", AllowedClusters: testkit.Must(admin.Clusters().List())}))
	for namespace, partitions := range map[string]int{"inboxes": 3, "relays": 0, "outboxes": 2, "stores": 0} {
		name := *testkit.Must(utils.GetNamespaceName("mesh/" + namespace))
		testkit.Check(t, admin.Namespaces().CreateNamespace(name.String()))
		if partitions > 0 {
			testkit.Check(t, admin.Namespaces().SetTopicAutoCreation(name, utils.TopicAutoCreationConfig{Allow: true, Type: utils.Partitioned, Partitions: &partitions}))
		}
		switch namespace {
		case "inboxes":
			testkit.Check(t, admin.Namespaces().SetRetention(name.String(), utils.NewRetentionPolicies(-1, -1)))
		case "outboxes", "stores":
			testkit.Check(t, admin.Namespaces().SetCompactionThreshold(name, 1<<30))
		}
		url := web + "/admin/v2/namespaces/" + name.String() + "/subscriptionExpirationTime"
		response, err := http.DefaultClient.Do(testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("10080"))))
		testkit.Check(t, err)
		testkit.Check(t, response.Body.Close())
		testkit.WantEqual(t, "setting the expiry", response.StatusCode, http.StatusNoContent)
	}
}

// readCompacted returns each key's last value. It ends only if the last message ID is that of one which is delivered.
func readCompacted(ctx context.Context, t *testing.T, client pulsar.Client, topic string) map[string]string {
	t.Helper()
	reader := testkit.Must(client.CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID(), ReadCompacted: true}))
	defer reader.Close()
	values := map[string]string{}
	for reader.HasNext() {
		m, err := reader.Next(ctx)
		testkit.Check(t, err)
		values[m.Key()] = string(m.Payload())
	}
	return values
}

const (
	meshMessages = 3000
	meshKeys     = 50
	poisonEvery  = 301
)

// meshMessage returns one of the inbox's.
func meshMessage(number int) (m *pulsar.ProducerMessage, isPoison bool) {
	m = &pulsar.ProducerMessage{Key: fmt.Sprint("/page/", number%meshKeys), Payload: fmt.Append(nil, "version ", number), EventTime: noon.Add(time.Duration(number) * time.Second)}
	if isPoison = number%poisonEvery == 0; isPoison {
		m.Payload = fmt.Append(nil, "poison ", number)
	}
	return m, isPoison
}

func TestAMeshLosesNothingWhenTheServerIsKilled(t *testing.T) {
	ctx := withPatience(t)
	dir, address, web := t.TempDir(), freeAddress(t), freeAddress(t)
	processor := python(ctx, t, "processor.py", "pulsar://"+address)
	startService := func(isSetUp bool) *process {
		cmd := exec.CommandContext(ctx, testkit.Must(os.Executable()), dir, address, web, fmt.Sprint(isSetUp))
		cmd.Env = append(os.Environ(), roleVariable+"=service")
		p := start(t, cmd)
		p.line(t)
		return p
	}
	service := startService(false)
	admin := testkit.Must(pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: "http://" + web}))
	setUpMesh(ctx, t, admin, "http://"+web)
	service.kill()
	service = startService(true)
	start(t, processor).line(t)

	client := connect(t, pulsar.ClientOptions{URL: "pulsar://" + address})
	arrivals := make(chan pulsar.ConsumerMessage, 10)
	for _, subscription := range []struct{ topic, name string }{{outbox, "delivery"}, {outbox, "delivery"}, {letters, "processor"}} {
		testkit.Must(client.Subscribe(pulsar.ConsumerOptions{
			Topic: subscription.topic, SubscriptionName: subscription.name, Type: pulsar.Failover, ReadCompacted: true,
			SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, MessageChannel: arrivals,
		}))
	}

	awaited, latest := map[string]string{}, map[string]string{} // the topic of each payload, and the payload of each key
	for number := range meshMessages {
		m, isPoison := meshMessage(number)
		awaited[string(m.Payload)] = letters
		if !isPoison {
			awaited[string(m.Payload)], latest[m.Key] = outbox, string(m.Payload)
		}
	}
	// The producer keeps a few hundred ahead of what has arrived, so that each kill finds every stage at work.
	const lead = 400
	producer := testkit.Must(client.CreateProducer(pulsar.ProducerOptions{Topic: inbox, SendTimeout: -1, BatchingMaxPublishDelay: time.Millisecond}))
	receipts := make(chan error, meshMessages)
	for sent, kills := 0, 0; len(awaited) > 0; {
		arrived := meshMessages - len(awaited)
		for ; sent < min(arrived+lead, meshMessages); sent++ {
			m, _ := meshMessage(sent)
			producer.SendAsync(ctx, m, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { receipts <- err })
		}
		if arrived > (kills+1)*meshMessages/4 {
			kills++
			service.kill()
			service = startService(true)
		}
		select {
		case m := <-arrivals:
			if topic, isAwaited := awaited[string(m.Payload())]; isAwaited && !strings.HasPrefix(m.Topic(), topic) {
				t.Errorf("%s has arrived in %s", m.Payload(), m.Topic())
			}
			delete(awaited, string(m.Payload()))
			_ = m.Ack(m.Message) // it fails while the server is down, and the message then comes again
		case <-ctx.Done():
			t.Fatalf("%d messages have not arrived: %.500v", len(awaited), fmt.Sprint(awaited))
		}
	}
	for range meshMessages {
		testkit.Check(t, <-receipts)
	}

	stats := testkit.Must(admin.Topics().GetPartitionedStats(*testkit.Must(utils.GetTopicName(inbox)), true))
	var stored int64
	for _, partition := range stats.Partitions {
		stored += partition.MsgCounterIn
	}
	testkit.WantEqual(t, "messages in the inbox, where sending again makes no duplicate", stored, meshMessages)
	// The processor may still be repeating old versions, which readCompacted would show after the new ones.
	_ = processor.Process.Kill()
	service.kill()
	startService(true)
	testkit.Check(t, admin.Topics().Compact(*testkit.Must(utils.GetTopicName(store))))
	testkit.WantEqual(t, "the store", readCompacted(ctx, t, client, store), latest)
}
