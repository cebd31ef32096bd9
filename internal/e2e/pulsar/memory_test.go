package pulsar_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"github.com/brock/brock/internal/testkit"
)

// BenchmarkThousandClients reports the peak resident memory of "brock serve". Each client has a producer and a consumer of its own,
// on one of a hundred topics, and passes ten messages. A client opens one connection for lookups and one for those two.
func BenchmarkThousandClients(b *testing.B) {
	for b.Loop() {
		server, at := startCommand(b, b.TempDir(), "--listen", "127.0.0.1:0", "--pulsar", "127.0.0.1:0", "--pulsar-no-auth")
		b.ReportMetric(peakMB(b, server), "MB-before")
		var clients errgroup.Group
		clients.SetLimit(16)
		for i := range 1000 {
			client := connect(b, pulsar.ClientOptions{URL: at.PulsarURL})
			clients.Go(func() error {
				return passMessages(b, client, fmt.Sprint("topic-", i%100), fmt.Sprint("subscription-", i))
			})
		}
		testkit.Check(b, clients.Wait())
		b.ReportMetric(peakMB(b, server), "MB")
	}
}

func passMessages(b *testing.B, client pulsar.Client, topic, subscription string) error {
	b.Helper()
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: subscription})
	if err != nil {
		return err
	}
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
	if err != nil {
		return err
	}
	for range 10 {
		if _, err := producer.Send(b.Context(), &pulsar.ProducerMessage{Payload: make([]byte, 256)}); err != nil {
			return err
		}
		m, err := consumer.Receive(b.Context())
		if err != nil {
			return err
		}
		if err := consumer.Ack(m); err != nil {
			return err
		}
	}
	return nil
}

func peakMB(b *testing.B, p *process) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		b.Skip("only Linux tells a process's peak memory")
	}
	kB := regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]
	return testkit.Must(strconv.ParseFloat(string(kB), 64)) / 1024
}
