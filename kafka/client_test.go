package kafka_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/brock/brock"
	"github.com/brock/brock/kafka"
	"github.com/brock/brock/trigger"
)

// The tests that need brokers are in internal/e2e/conformance.

var _ trigger.Backend = (*kafka.Client)(nil)

// silent returns options for a cluster that never answers, and opens no socket.
func silent(more ...kgo.Opt) kafka.Options {
	return kafka.Options{Brokers: []string{"broker.invalid:9092"}, ClientOptions: append(more, kgo.Dialer(func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}))}
}

func wantError(t *testing.T, err, sentinel error, cause string) {
	t.Helper()
	if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want %v naming %q", err, sentinel, cause)
	}
}

func errorOf[T any](_ T, err error) error { return err }

type closingMechanism struct{ sasl.Mechanism }

func (closingMechanism) Close() {}

func TestOpenRefusesBadOptions(t *testing.T) {
	for cause, edit := range map[string]func(*kafka.Options){
		"Brokers":    func(o *kafka.Options) { o.Brokers = nil },
		"empty":      func(o *kafka.Options) { o.Brokers = []string{""} },
		"port":       func(o *kafka.Options) { o.Brokers = []string{"broker.invalid:http"} },
		"Tenant":     func(o *kafka.Options) { o.Tenant = "a/b" },
		"Partitions": func(o *kafka.Options) { o.Partitions = -1 },
		"Replicas":   func(o *kafka.Options) { o.Replicas = 1 << 16 },
	} {
		opts := silent()
		edit(&opts)
		wantError(t, errorOf(kafka.Open(opts)), brock.ErrInvalid, cause)
	}
	for cause, option := range map[string]kgo.Opt{
		"nil":                    nil,
		"autocommit":             kgo.GreedyAutoCommit(),
		"ClosingMechanism":       kgo.SASL(closingMechanism{}),
		"AllowAutoTopicCreation": kgo.AllowAutoTopicCreation(),
		"BlockRebalanceOnPoll":   kgo.BlockRebalanceOnPoll(),
		"ConsumePartitions":      kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset()}}),
		"ConsumeRegex":           kgo.ConsumeRegex(),
		"ConsumeTopics":          kgo.ConsumeTopics("t"),
		"ConsumerGroup":          kgo.ConsumerGroup("g"),
		"DisableIdempotentWrite": kgo.DisableIdempotentWrite(),
		"InstanceID":             kgo.InstanceID("i"),
		"ManualFlushing":         kgo.ManualFlushing(),
		"OnOffsetsFetched":       kgo.OnOffsetsFetched(func(context.Context, *kgo.Client, *kmsg.OffsetFetchResponse) error { return nil }),
		"StopProducerOnDataLoss": kgo.StopProducerOnDataLossDetected(),
		"ServerSideBalancer":     kgo.ServerSideBalancer(),
		"ShareGroup":             kgo.ShareGroup("g"),
		"TransactionalID":        kgo.TransactionalID("t"),
	} {
		wantError(t, errorOf(kafka.Open(silent(option))), brock.ErrInvalid, cause)
	}
}

// A bubble ends only when all of its goroutines have.
func TestCloseWakesCallersAndLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := kafka.Open(silent(kgo.RequiredAcks(kgo.NoAck())))
		if err != nil {
			t.Fatal(err)
		}
		calls := []func() error{
			func() error { return errorOf(client.Publisher(t.Context(), "t")) },
			func() error {
				return errorOf(client.Subscriber(t.Context(), brock.SubscriptionConfig{Topic: "t", Name: "s"}))
			},
			func() error { return client.DeleteSubscription(t.Context(), "t", "s") },
		}
		errs := make(chan error)
		for _, call := range calls {
			go func() { errs <- call() }()
		}
		synctest.Wait()
		if err := errors.Join(client.Close(), client.Close()); err != nil {
			t.Error(err)
		}
		for _, call := range calls {
			wantError(t, <-errs, brock.ErrClosed, "")
			wantError(t, call(), brock.ErrClosed, "")
		}
	})
}
