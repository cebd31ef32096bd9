package pulsar_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/testkit"
	front "github.com/brock/brock/pulsar"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func TestWhatAClientSendsIsReadEmbedded(t *testing.T) {
	b := startBroker(t)
	want := []brock.Message{
		{Key: "a", Payload: bytes.Repeat([]byte("abc"), 1000), Properties: map[string]string{"p": "é"}, EventTime: noon},
		{Payload: []byte("bare")},
		{Key: "empty", Payload: []byte{}},
	}
	for _, compression := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY} {
		for _, single := range []bool{false, true} {
			topic := fmt.Sprint("t-", compression, "-", single)
			p := b.producer(pulsar.ProducerOptions{Topic: topic, Name: "web/1", CompressionType: compression, DisableBatching: single})
			var sent []pulsar.ProducerMessage
			for _, m := range want {
				sent = append(sent, pulsar.ProducerMessage{Key: m.Key, Payload: m.Payload, Properties: m.Properties, EventTime: m.EventTime})
			}
			b.sendTogether(p, sent...)
			var got []brock.Message
			for _, r := range b.RecordsOf(topic) {
				testkit.WantEqual(t, "the producer", r.Producer, "web/1")
				got = append(got, r.Message)
			}
			testkit.WantEqual(t, topic, got, want)
		}
	}
}

func TestWhatIsPublishedEmbeddedIsReadByAClient(t *testing.T) {
	b := startBroker(t)
	testkit.Must(b.MustTopic("t").Publish(b.Ctx,
		brock.Message{Key: "a", Payload: []byte("full"), Properties: map[string]string{"p": "v"}, EventTime: noon},
		brock.Message{Key: "empty", Payload: []byte{}, EventTime: noon},
		brock.Message{Key: "null", EventTime: noon},
	))
	c := b.consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})
	for _, r := range b.RecordsOf("t") {
		m := b.receive(c)
		testkit.WantEqual(t, r.Key,
			fmt.Sprint(m.Key(), string(m.Payload()), m.IsNullValue(), m.Properties(), m.EventTime().UTC(), m.PublishTime().UnixMilli(), m.ID().EntryID()),
			fmt.Sprint(r.Key, string(r.Payload), r.Payload == nil, r.Properties, r.EventTime, r.PublishTime.UnixMilli(), r.ID.Seq))
	}
}

func TestASeekTakesTheIDThatAProducerGotInABatch(t *testing.T) {
	b := startBroker(t)
	p := b.producer(pulsar.ProducerOptions{Topic: "t", BatchingMaxPublishDelay: time.Hour})
	ids := b.sendTogether(p, pulsar.ProducerMessage{Payload: []byte("a")}, pulsar.ProducerMessage{Payload: []byte("b")}, pulsar.ProducerMessage{Payload: []byte("c")})
	testkit.WantEqual(t, "the index", ids[2].BatchIdx(), 2)
	c := b.consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", StartMessageIDInclusive: true})
	testkit.Check(t, c.Seek(ids[2]))
	testkit.WantEqual(t, "the next", string(b.receive(c).Payload()), "c")

	elsewhere := b.send(b.producer(pulsar.ProducerOptions{Topic: "other"}), pulsar.ProducerMessage{Payload: []byte("x")})
	wantText(t, c.Seek(elsewhere), "is not one of")
}

func TestBatchingByKeyLosesNothingToDedup(t *testing.T) {
	b := startBroker(t)
	p := b.producer(pulsar.ProducerOptions{Topic: "t", Name: "p", BatcherBuilderType: pulsar.KeyBasedBatchBuilder})
	var sent []pulsar.ProducerMessage
	for i := range 500 {
		sent = append(sent, pulsar.ProducerMessage{Key: fmt.Sprint(9 - i%10), Payload: []byte("x")})
	}
	b.sendTogether(p, sent...)
	p.Close()

	p = b.producer(pulsar.ProducerOptions{Topic: "t", Name: "p"})
	b.send(p, pulsar.ProducerMessage{Payload: []byte("repeat"), SequenceID: new(int64(250))})
	b.send(p, pulsar.ProducerMessage{Payload: []byte("next")})
	stored := testkit.PayloadsOf(b.RecordsOf("t"))
	testkit.WantEqual(t, "the count", len(stored), 501)
	testkit.WantEqual(t, "the last", stored[len(stored)-1], "next")
	testkit.WantEqual(t, "warnings", b.book.Count("are not stored again"), 1)
}

const intSchema = `{"type":"record","name":"r","fields":[{"name":"a","type":"int"}]}`

// Each of these has no send timeout, so one that the client tried again would never end.
func TestARefusedSendFailsAndTheProducerGoesOn(t *testing.T) {
	b := startBroker(t)
	testkit.Must(b.MustTopic("typed").RegisterSchema(b.Ctx, intSchema))
	b.MustConfigure("full", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}})
	b.Publish("full", "x")
	incompressible := make([]byte, 3<<20)
	_, _ = rand.Read(incompressible) // documented never to fail

	for _, refusal := range []struct {
		options pulsar.ProducerOptions
		message pulsar.ProducerMessage
		cause   string
		mend    func()
	}{
		{options: pulsar.ProducerOptions{Topic: "typed"}, message: pulsar.ProducerMessage{Payload: []byte("no int")}, cause: "does not fit version 1"},
		{options: pulsar.ProducerOptions{Topic: "large", CompressionType: pulsar.ZSTD}, message: pulsar.ProducerMessage{Payload: make([]byte, 2<<20)}, cause: "MaxMessageBytes"},
		{options: pulsar.ProducerOptions{Topic: "bomb", CompressionType: pulsar.ZSTD}, message: pulsar.ProducerMessage{Payload: make([]byte, 33<<20)}, cause: "decompressed"},
		{options: pulsar.ProducerOptions{Topic: "chunked", EnableChunking: true}, message: pulsar.ProducerMessage{Payload: incompressible}, cause: "chunking"},
		{options: pulsar.ProducerOptions{Topic: "far"}, message: pulsar.ProducerMessage{Payload: []byte{2}, ReplicationClusters: []string{"west"}}, cause: "geo-replication"},
		{options: pulsar.ProducerOptions{Topic: "full"}, message: pulsar.ProducerMessage{Payload: []byte{2}}, cause: "OrphanCap",
			mend: func() { b.consumer(pulsar.ConsumerOptions{Topic: "full", SubscriptionName: "s"}) }},
	} {
		refusal.options.SendTimeout, refusal.options.DisableBatching = -1, true
		p := b.producer(refusal.options)
		before := len(b.RecordsOf(refusal.options.Topic))
		wantText(t, testkit.ErrorOf(p.Send(b.Ctx, &refusal.message)), refusal.cause)
		if refusal.mend != nil {
			refusal.mend()
		}
		b.send(p, pulsar.ProducerMessage{Payload: []byte{2}})
		testkit.WantEqual(t, "messages in "+refusal.options.Topic, len(b.RecordsOf(refusal.options.Topic)), before+1)
	}
}

// A sealer marks messages as encrypted. The server looks no further.
type sealer struct{ crypto.MessageCrypto }

func (sealer) AddPublicKeyCipher([]string, crypto.KeyReader) error { return nil }

func (sealer) Encrypt(_ []string, _ crypto.KeyReader, metadata crypto.MessageMetadataSupplier, payload []byte) ([]byte, error) {
	metadata.UpsertEncryptionKey(*crypto.NewEncryptionKeyInfo("k", []byte("key"), nil))
	return payload, nil
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	b := startBroker(t)
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "non-persistent://public/default/t"})), "non-persistent topics")
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "a=b"})), "use a-z A-Z 0-9")
	wantText(t, testkit.ErrorOf(b.client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", ReplicateSubscriptionState: true})), "geo-replication")

	encryption := &pulsar.ProducerEncryptionInfo{Keys: []string{"k"}, KeyReader: crypto.NewFileKeyReader("", ""), MessageCrypto: sealer{}}
	p := b.producer(pulsar.ProducerOptions{Topic: "t", Encryption: encryption, SendTimeout: -1})
	wantText(t, testkit.ErrorOf(p.Send(b.Ctx, &pulsar.ProducerMessage{Payload: []byte("x")})), "end-to-end encryption")

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: b.url, EnableTransaction: true, Logger: pulsarlog.DefaultNopLogger()})
	if err == nil {
		defer client.Close()
		_, err = client.NewTransaction(time.Minute)
	}
	wantText(t, err, "not supported: transactions")
}

func TestAvroVersionsAreTheTopicsOwn(t *testing.T) {
	b := startBroker(t)
	const wider = `{"type":"record","name":"r","fields":[{"name":"a","type":"int"},{"name":"b","type":"int","default":7}]}`
	const other = `{"type":"record","name":"r","fields":[{"name":"a","type":"string"}]}`
	b.send(b.producer(pulsar.ProducerOptions{Topic: "t", Schema: pulsar.NewAvroSchema(intSchema, nil)}), pulsar.ProducerMessage{Value: map[string]any{"a": 1}})
	testkit.Must(b.MustTopic("t").Publish(b.Ctx, brock.Message{Payload: []byte{4, 6}, Schema: wider}))
	testkit.WantEqual(t, "the first version", b.RecordsOf("t")[0].SchemaVersion, 1)

	c := b.consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s", Schema: pulsar.NewAvroSchema(wider, nil)})
	for _, want := range []string{"map[a:1]", "map[a:2 b:3]"} {
		var value map[string]any
		testkit.Check(t, b.receive(c).GetSchemaValue(&value))
		testkit.WantEqual(t, "the value", fmt.Sprint(value), want)
	}
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "t", Schema: pulsar.NewAvroSchema(other, nil)})), "IncompatibleSchema")
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "t", Schema: pulsar.NewStringSchema(nil)})), "of type AVRO")
	wantText(t, testkit.ErrorOf(b.client.Subscribe(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "o", Schema: pulsar.NewAvroSchema(other, nil)})), "cannot read topic")
}

func TestAReaderOfACompactedTopicComesToAnEnd(t *testing.T) {
	b := startBroker(t)
	topic := b.MustConfigure("t", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}})
	p := b.producer(pulsar.ProducerOptions{Topic: "t"})
	for i, pair := range []string{"a=1", "b=1", "a=2", "b="} {
		key, value, _ := strings.Cut(pair, "=")
		b.send(p, pulsar.ProducerMessage{Key: key, Payload: []byte(value), EventTime: noon.Add(time.Duration(i) * time.Second)})
	}
	testkit.Must(topic.Compact(b.Ctx))
	b.send(p, pulsar.ProducerMessage{Key: "b", Payload: []byte("late"), EventTime: noon})
	testkit.WantEqual(t, "what is read", readCompacted(b.Ctx, t, b.client, "t"), map[string]string{"a": "2"})
}

func TestAFencingProducerEndsTheOneBefore(t *testing.T) {
	b := startBroker(t)
	own := testkit.Must(b.OpenProducer("t", "embedded", true))
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "t"})), "exclusive producer embedded")
	testkit.Check(t, own.Close())

	first := b.producer(pulsar.ProducerOptions{Topic: "t", ProducerAccessMode: pulsar.ProducerAccessModeExclusive, SendTimeout: -1})
	b.send(first, pulsar.ProducerMessage{Payload: []byte("first")})
	testkit.WantError(t, testkit.ErrorOf(b.MustTopic("t").Publish(b.Ctx, brock.Message{})), brock.ErrBusy, "exclusive producer")
	runPython(t, b, "fence")
	wantText(t, testkit.ErrorOf(first.Send(b.Ctx, &pulsar.ProducerMessage{Payload: []byte("deposed")})), "")
	testkit.WantList(t, "stored", testkit.PayloadsOf(b.RecordsOf("t")), "first", "second")
}

func TestAnExclusiveProducerKeepsItsTopicThroughARefusal(t *testing.T) {
	b := startBroker(t)
	testkit.Must(b.MustTopic("t").RegisterSchema(b.Ctx, intSchema))
	leader := b.producer(pulsar.ProducerOptions{Topic: "t", ProducerAccessMode: pulsar.ProducerAccessModeExclusive})
	tookOver := make(chan error)
	go func() {
		tookOver <- testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "t", ProducerAccessMode: pulsar.ProducerAccessModeWaitForExclusive}))
	}()
	// Nothing tells the test when the other has begun to wait, so the refusals go on until it has.
	for hasWaited := false; !hasWaited; {
		hasWaited = b.book.Count("waits to be the only one") > 0
		wantText(t, testkit.ErrorOf(leader.Send(b.Ctx, &pulsar.ProducerMessage{Payload: []byte("no int")})), "does not fit")
		b.send(leader, pulsar.ProducerMessage{Payload: []byte{2}})
	}
	leader.Close()
	testkit.Check(t, <-tookOver)
}

func TestManyPartitionsOfLargeMessagesShareAConnection(t *testing.T) {
	b := startBroker(t)
	const count = 96
	b.Partitioned("t", 32)
	b.Publish("t", slices.Repeat([]string{strings.Repeat("x", 300<<10)}, count)...)
	c := b.consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})
	seen := map[string]bool{}
	for range count {
		seen[b.receive(c).ID().String()] = true
	}
	testkit.WantEqual(t, "different messages", len(seen), count)
}

var gatewayOf = bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)

func TestTokensOverTLS(t *testing.T) {
	b := startBroker(t)
	// This server is only for its certificate.
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	trust := filepath.Join(t.TempDir(), "trust.pem")
	testkit.Check(t, os.WriteFile(trust, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600))
	listener := tls.NewListener(listen(t), &tls.Config{Certificates: certified.TLS.Certificates})
	serve(t, b.Log, listener, front.Options{})

	_, secret, err := gatewayOf(b.Log).CreateToken(b.Ctx, access.Token{Name: "shop", Publish: []string{"shop-*"}, Consume: []string{"shop-orders"}})
	testkit.Check(t, err)
	b.Publish("shop-secrets", "hidden")
	b.url = "pulsar+ssl://" + listener.Addr().String()
	b.client = connect(t, pulsar.ClientOptions{URL: b.url, TLSTrustCertsFilePath: trust, TLSValidateHostname: true, Authentication: pulsar.NewAuthenticationToken(secret)})
	b.send(b.producer(pulsar.ProducerOptions{Topic: "shop-orders"}), pulsar.ProducerMessage{Payload: []byte("order")})
	c := b.consumer(pulsar.ConsumerOptions{TopicsPattern: "persistent://public/default/shop-.*", SubscriptionName: "s"})
	testkit.WantEqual(t, "the message", string(b.receive(c).Payload()), "order")
	testkit.WantEqual(t, "subscriptions that the token may not have", len(b.MustTopic("shop-secrets").Stats().Subscriptions), 0)
	isShops := func(a proxy.Attachment) bool { return a.Token == "shop" && a.Protocol == "pulsar" }
	testkit.WantEqual(t, "it is listed", slices.ContainsFunc(gatewayOf(b.Log).Attachments("public/default/shop-orders", "s"), isShops), true)
	wantText(t, testkit.ErrorOf(b.client.Subscribe(pulsar.ConsumerOptions{Topic: "shop-secrets", SubscriptionName: "s"})), "does not allow consume")
	wantText(t, testkit.ErrorOf(b.client.CreateProducer(pulsar.ProducerOptions{Topic: "payroll"})), "AuthorizationError")

	runPython(t, b, "tokens", trust, secret)
}
