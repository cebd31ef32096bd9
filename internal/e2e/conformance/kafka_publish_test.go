package conformance_test

// These check what Publish makes of the errors that kgo and Kafka give it.

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/brock/brock"
	"github.com/brock/brock/kafka"
)

// kafkaBuffered reports the payload of each record that is given to kgo.
type kafkaBuffered chan string

func (b kafkaBuffered) OnProduceRecordBuffered(r *kgo.Record) {
	select {
	case b <- string(r.Value):
	default:
	}
}

func (w *kafkaWorld) awaitBuffered(b kafkaBuffered, payload string) {
	w.Helper()
	for got := ""; got != payload; {
		got = await(w.world, b)
	}
}

func TestKafkaCallKeepsItsOrderWhenAnotherGivesUp(t *testing.T) {
	buffered := make(kafkaBuffered, 100)
	w := newKafkaWorld(t, kafka.Options{ClientOptions: []kgo.Opt{kgo.MaxBufferedRecords(3), kgo.WithHooks(buffered)}})
	p := w.publisher("t")
	w.publish("t", texts("before")...)
	outage := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	impatient, patient := make(chan error, 1), make(chan error, 1)
	go func() { impatient <- errorOf(p.Publish(ctx, texts("never")...)) }()
	w.awaitBuffered(buffered, "never")
	w.check(outage.Wait(w.ctx, 1))
	// The buffer takes a and b, which fail with the call ahead of them while c waits for room.
	go func() { patient <- errorOf(p.Publish(w.ctx, texts("a", "b", "c", "d")...)) }()
	w.awaitBuffered(buffered, "c")
	cancel()
	w.wantError(await(w.world, impatient), context.Canceled, "publishing")
	w.awaitBuffered(buffered, "d")
	outage.Remove()
	w.check(await(w.world, patient))
	w.wantOnly("t", "before", "a", "b", "c", "d")
}

func TestKafkaPublishRecoversOnceItIsAuthorized(t *testing.T) {
	w := newKafkaWorld(t, kafka.Options{})
	denial := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
	for range 2 {
		w.wantNoRefusal(errorOf(w.publisher("t").Publish(w.ctx, texts("denied")...)), "CLUSTER_AUTHORIZATION_FAILED")
	}
	denial.Remove()
	w.wantOnly("t")
	w.wantOnly("another")
}

func TestKafkaTooLargeABatchIsNoRefusalOfItsMessages(t *testing.T) {
	w := newKafkaWorld(t, kafka.Options{ClientOptions: []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}})
	w.check(w.cluster.CreateTopic(w.onBroker("t"), 1, map[string]string{"max.message.bytes": "1000"}))
	w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	fits := brock.Message{Payload: make([]byte, 400)}
	want(w.world, "IDs", w.publish("t", fits, fits, fits, fits, fits), []brock.ID{{Seq: 1}, {Seq: 2}, {Seq: 3}, {Seq: 4}, {Seq: 5}})
	w.wantError(errorOf(w.publisher("t").Publish(w.ctx, fits, brock.Message{Payload: make([]byte, 1000)})), brock.ErrTooLarge, "MESSAGE_TOO_LARGE")
}

// ErrNotFound for an emit dead-letters its input.
func TestKafkaOneBrokerThatIsBehindHidesNoTopic(t *testing.T) {
	w := newKafkaWorld(t, kafka.Options{NoAutoCreate: true})
	w.check(w.cluster.CreateTopic(w.onBroker("t"), 1, nil))
	behind := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: w.onBroker("t"), Err: kerr.UnknownTopicOrPartition})
	w.publish("t", texts("a")...)
	want(w.world, "faults", behind.Hits(), 1)
}
