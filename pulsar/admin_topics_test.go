package pulsar_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

const earliestID = `{"ledgerId":-1,"entryId":-1}`

func TestPartitionedTopicsAreCreatedListedAndDeleted(t *testing.T) {
	o := newOperator(t).withShop()
	o.isRefused(http.StatusNotFound, orders, "GET "+ordersPath+"/partitions", "")
	o.does("PUT "+ordersPath+"/partitions", "2")
	o.does("PUT persistent/acme/shop/plain", "")
	o.Reopen()
	testkit.WantEqual(t, "partitions", o.configOf(orders).Partitions, 2)
	o.gets(ordersPath+"/partitions", `{"partitions":2}`)
	o.gets(ordersPath+"-partition-1/partitions", `{"partitions":0}`)
	o.gets("persistent/acme/shop/plain/partitions", `{"partitions":0}`)
	o.gets("persistent/acme/shop/partitioned", `["persistent://acme/shop/orders"]`)
	for _, path := range []string{"persistent/acme/shop", shopPath + "/topics"} {
		o.gets(path, `["persistent://acme/shop/orders-partition-0","persistent://acme/shop/orders-partition-1","persistent://acme/shop/plain"]`)
	}
	o.gets(shopPath+"/topics?mode=NON_PERSISTENT", `[]`)
	o.isRefused(http.StatusConflict, "exists already", "PUT "+ordersPath+"/partitions", "2")
	o.isRefused(http.StatusConflict, "exists already", "PUT "+ordersPath, "")

	o.does("DELETE "+ordersPath+"/partitions", "")
	testkit.WantList(t, "topics", o.TopicNames(), "acme/shop/plain")
	o.isRefused(http.StatusNotFound, orders, "DELETE "+ordersPath+"/partitions", "")
	o.does("PUT "+ordersPath+"/partitions", `{"partitions":3,"properties":{"team":"shop"}}`)
	o.gets(ordersPath+"/partitions", `{"partitions":3}`)
}

func TestABadNumberOfPartitionsMakesNoTopic(t *testing.T) {
	o := newOperator(t)
	for body, cause := range map[string]string{"": "1 or more", "0": "1 or more", "-1": "1 or more", "257": "256", `"two"`: "the body"} {
		o.isRefused(http.StatusPreconditionFailed, cause, "PUT "+ordersPath+"/partitions", body)
	}
	o.gets("tenants", `["public"]`)
	testkit.WantList(t, "topics", o.TopicNames())
}

func TestALookupTellsThePartitionsThatATopicWouldGet(t *testing.T) {
	o := newOperator(t).withShop()
	o.does("POST "+shopPath+"/autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":4}`)
	o.gets(ordersPath+"/partitions?checkAllowAutoCreation=true", `{"partitions":4}`)
	testkit.WantList(t, "topics", o.TopicNames())
	testkit.WantEqual(t, "partitions", o.MustTopic(orders).Config().Partitions, 4)
}

func TestSubscriptionsStartAtEitherEnd(t *testing.T) {
	o := newOperator(t)
	const subscription = ordersPath + "/subscription/"
	o.isRefused(http.StatusNotFound, orders, "PUT "+subscription+"all", earliestID)
	o.Publish(orders, "a", "b")
	o.does("PUT "+subscription+"all", earliestID)
	o.does("PUT "+subscription+"latest", `{"ledgerId":9223372036854775807,"entryId":9223372036854775807}`)
	o.does("PUT "+subscription+"unsaid", "")
	o.isRefused(http.StatusConflict, "already", "PUT "+subscription+"all", "")
	o.isRefused(http.StatusNotImplemented, "seek", "PUT "+subscription+"middle", `{"ledgerId":3,"entryId":1}`)
	o.Publish(orders, "c")
	o.Reopen()
	o.gets(ordersPath+"/subscriptions", `["all","latest","unsaid"]`)
	backlogs := map[string]int64{}
	for _, sub := range o.MustTopic(orders).Stats().Subscriptions {
		backlogs[sub.Name] = sub.Backlog
	}
	testkit.WantEqual(t, "backlogs", backlogs, map[string]int64{"all": 3, "latest": 1, "unsaid": 1})

	o.does("DELETE "+subscription+"latest", "")
	o.gets(ordersPath+"/subscriptions", `["all","unsaid"]`)
	o.isRefused(http.StatusNotFound, "latest", "DELETE "+subscription+"latest", "")
}

func TestForceDoesNotSendAwayBrocksOwnConsumers(t *testing.T) {
	o := newOperator(t)
	sub := o.MustSubscribe(brock.SubscriptionConfig{Topic: orders, Name: "billing"})
	for _, path := range []string{ordersPath, ordersPath + "/subscription/billing"} {
		o.isRefused(http.StatusPreconditionFailed, "force", "DELETE "+path, "")
		o.isRefused(http.StatusPreconditionFailed, "no others", "DELETE "+path+"?force=true", "")
	}
	o.Publish(orders, "a")
	testkit.WantEqual(t, "what the consumer gets", string(testkit.Must(sub.Receive(o.Ctx)).Payload), "a")
}

// attachProducer stands in for a Pulsar client. The channel is closed when the producer is sent away.
func (o operator) attachProducer(partition int) <-chan struct{} {
	caller := testkit.Must(o.gateway().AdmitOwner(proxy.Peer{Protocol: "pulsar", Address: o.from}))
	o.TB.Cleanup(caller.Leave)
	ledger := testkit.Must(caller.OpenPartition(o.Ctx, access.Publish, gateway.Address{Topic: orders, Partition: partition}, true))
	ousted := make(chan struct{})
	request := gateway.ProducerRequest{Claim: ingest.Claim{Ousted: func() { close(ousted) }}, Peer: proxy.Peer{Name: "till"}}
	o.TB.Cleanup(testkit.Must(caller.Produce(o.Ctx, ledger, request)).Close)
	return ousted
}

func hasBeenSentAway(ousted <-chan struct{}) bool {
	select {
	case <-ousted:
		return true
	default:
		return false
	}
}

func TestUnloadAndForceSendAwayAProducer(t *testing.T) {
	o := newOperator(t)
	first := o.attachProducer(0)
	o.isRefused(http.StatusPreconditionFailed, "has producers", "DELETE "+ordersPath, "")
	testkit.WantEqual(t, "sent away by a refused delete", hasBeenSentAway(first), false)
	o.does("PUT "+ordersPath+"/unload", "")
	testkit.WantEqual(t, "sent away by unload", hasBeenSentAway(first), true)

	second := o.attachProducer(0)
	o.does("DELETE "+ordersPath+"?force=true", "")
	testkit.WantEqual(t, "sent away by force", hasBeenSentAway(second), true)
	testkit.WantList(t, "topics", o.TopicNames())
}

type shownStats struct {
	MsgInCounter, BytesInCounter, StorageSize int
	Publishers                                []struct{ ProducerName, Address string }
	Subscriptions                             map[string]shownSubscription
}

type shownSubscription struct {
	Type       string
	IsDurable  bool
	MsgBacklog int
}

func TestStatsCountEachPartitionAndTheirSum(t *testing.T) {
	o := newOperator(t)
	o.does("PUT "+ordersPath+"/partitions", "2")
	sub := o.MustSubscribe(brock.SubscriptionConfig{Topic: orders, Name: "billing", Mode: brock.KeyShared})
	keyed := brock.Message{Key: "k", Payload: []byte("v")}
	full := testkit.Must(o.MustTopic(orders).Publish(o.Ctx, keyed, keyed, keyed))[0].Partition
	testkit.Check(t, sub.Ack(o.Ctx, testkit.Must(sub.Receive(o.Ctx))))
	o.attachProducer(full)

	var whole shownStats
	o.decode(ordersPath+"/stats", &whole)
	testkit.WantEqual(t, "messages", whole.MsgInCounter, 3)
	testkit.WantEqual(t, "it has sizes", whole.BytesInCounter > 0 && whole.StorageSize > 0, true)
	testkit.WantEqual(t, "subscriptions", whole.Subscriptions, map[string]shownSubscription{"billing": {"Key_Shared", true, 2}})
	testkit.WantList(t, "publishers", whole.Publishers, struct{ ProducerName, Address string }{"till", o.from})

	var partitioned struct {
		shownStats
		Metadata   struct{ Partitions int }
		Partitions map[string]shownStats
	}
	o.decode(ordersPath+"/partitioned-stats", &partitioned)
	testkit.WantEqual(t, "the sum", partitioned.shownStats, whole)
	testkit.WantEqual(t, "partitions", partitioned.Metadata.Partitions, 2)
	for i, suffix := range []string{"-partition-0", "-partition-1"} {
		var one shownStats
		o.decode(ordersPath+suffix+"/stats", &one)
		testkit.WantEqual(t, suffix+" among all", partitioned.Partitions["persistent://"+orders+suffix], one)
		if i == full {
			testkit.WantEqual(t, "the partition that has the key", one, whole)
		} else {
			testkit.WantList(t, "the other's counts", []int{one.MsgInCounter, one.Subscriptions["billing"].MsgBacklog, len(one.Publishers)}, 0, 0, 0)
		}
	}
	o.isRefused(http.StatusNotFound, "no partition 2", "GET "+ordersPath+"-partition-2/stats", "")
	o.isRefused(http.StatusNotFound, "missing", "GET persistent/acme/shop/missing/stats", "")
}

func TestCompactionNeedsAThresholdAndIsOverWhenItAnswers(t *testing.T) {
	o := newOperator(t)
	o.does("PUT "+ordersPath, "")
	o.isRefused(http.StatusPreconditionFailed, "compactionThreshold", "PUT "+ordersPath+"/compaction", "")
	o.does("POST "+ordersPath+"/compactionThreshold", "1000000")
	testkit.Must(o.MustTopic(orders).Publish(o.Ctx, brock.Message{Key: "k", Payload: []byte("1")}, brock.Message{Key: "k", Payload: []byte("2")}))
	o.gets(ordersPath+"/compaction", `{"status":"NOT_RUN"}`)
	o.does("PUT "+ordersPath+"/compaction", "")
	o.gets(ordersPath+"/compaction", `{"status":"SUCCESS"}`)
	o.WantCompacted(orders, "k=2")
	o.isRefused(http.StatusPreconditionFailed, "ompaction", "DELETE "+ordersPath+"/compactionThreshold", "")
	o.gets(ordersPath+"/compactionThreshold", "1000000")
}

func TestSchemaVersionsCountFromZero(t *testing.T) {
	o := newOperator(t)
	const path = "schemas/acme/shop/orders/schema"
	topic := o.MustTopic(orders)
	o.isRefused(http.StatusNotFound, "schema", "GET "+path, "")
	texts := []string{`{"type":"record","name":"r","fields":[]}`, `{"type":"record","name":"r","fields":[{"name":"a","type":"int","default":0}]}`}
	for _, text := range texts {
		testkit.Must(topic.RegisterSchema(o.Ctx, text))
	}
	type shown struct {
		Version    int
		Type, Data string
	}
	for suffix, version := range map[string]int{"": 1, "/0": 0, "/1": 1} {
		var got shown
		o.decode(path+suffix, &got)
		testkit.WantEqual(t, path+suffix, got, shown{version, "AVRO", texts[version]})
	}
	o.isRefused(http.StatusNotFound, "schema", "GET "+path+"/2", "")
	o.isRefused(http.StatusPreconditionFailed, "newest", "GET "+path+"/newest", "")
}

func TestWhatIsLeftOutIsRefusedByName(t *testing.T) {
	o := newOperator(t)
	o.does("PUT "+ordersPath+"/partitions", "2")
	for route, cause := range map[string]string{
		"POST " + ordersPath + "/partitions":                "adding partitions",
		"POST " + ordersPath + "/terminate":                 "terminate",
		"DELETE " + ordersPath + "-partition-0":             "one partition",
		"PUT " + ordersPath + "-partition-0/subscription/s": "one partition",
		"PUT non-persistent/acme/shop/fleeting":             "non-persistent",
		"POST " + shopPath + "/messageTTL":                  "messageTTL",
		"POST schemas/acme/shop/orders/schema":              "schemas",
		"PUT clusters/west":                                 "clusters/west",
		"GET /admin/v3/functions/acme/shop":                 "functions",
	} {
		o.isRefused(http.StatusNotImplemented, cause, route, "3")
	}
	testkit.WantList(t, "topics", o.TopicNames(), orders)
	o.gets(ordersPath+"/partitions", `{"partitions":2}`)
	o.gets(ordersPath+"/subscriptions", `[]`)
}

func TestARequestIsNotCancelledOnceItsBodyHasBeenRead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := testkit.OpenStore(t, testkit.ManualUpkeep)
		s.CompactedPages(time.Hour)
		handler := testkit.Must(pulsar.NewAdminHandler(s.Log, pulsar.Options{NoAuth: true}))
		afterAnHour := make(chan error, 1)
		server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r)
			time.Sleep(time.Hour) // which a compaction may take
			afterAnHour <- r.Context().Err()
		})}
		cable := &testkit.Cable{Network: testkit.NewNetwork()}
		go func() { _ = server.Serve(cable.Network) }() // it ends with Close
		defer func() { testkit.Check(t, server.Close()) }()
		defer cable.Cut()

		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPut, "http://localhost/admin/v2/persistent/public/default/pages/compaction", nil))
		response, err := (&http.Transport{DialContext: cable.Dial}).RoundTrip(request)
		testkit.Check(t, err)
		testkit.Check(t, response.Body.Close())
		testkit.WantEqual(t, "the status", response.StatusCode, http.StatusNoContent)
		testkit.Check(t, <-afterAnHour)
	})
}
