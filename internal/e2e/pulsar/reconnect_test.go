package pulsar_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/brock/brock/internal/testkit"
)

// A relay passes connections on, and tells neither end when the other has gone.
type relay struct {
	url string

	mu                   sync.Mutex
	toClients, toServers []net.Conn
}

func startRelay(t *testing.T, to string) *relay {
	t.Helper()
	listener := listen(t)
	r := &relay{url: "pulsar://" + listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close() // this is only to end Accept
		closeAll(r.takeSockets())
	})
	go func() {
		for {
			toClient, err := listener.Accept()
			if err != nil {
				return
			}
			toServer, err := new(net.Dialer).DialContext(context.Background(), "tcp", strings.TrimPrefix(to, "pulsar://"))
			if err != nil {
				closeAll([]net.Conn{toClient})
				continue
			}
			r.mu.Lock()
			r.toClients, r.toServers = append(r.toClients, toClient), append(r.toServers, toServer)
			r.mu.Unlock()
			go func() { _, _ = io.Copy(toClient, toServer) }()
			go func() { _, _ = io.Copy(toServer, toClient) }()
		}
	}()
	return r
}

// takeSockets returns those that have been opened since the last call.
func (r *relay) takeSockets() (toClients, toServers []net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	toClients, toServers = r.toClients, r.toServers
	r.toClients, r.toServers = nil, nil
	return toClients, toServers
}

func closeAll(lists ...[]net.Conn) {
	for _, sockets := range lists {
		for _, socket := range sockets {
			_ = socket.Close() // it may have been closed before
		}
	}
}

func TestAnExclusiveConsumerThatIsBackBeforeItsLossIsNoticedGetsItsPlaceAgain(t *testing.T) {
	b := startBroker(t)
	r := startRelay(t, b.url)
	b.client = connect(t, pulsar.ClientOptions{URL: r.url})
	c := b.consumer(pulsar.ConsumerOptions{Topic: "t", SubscriptionName: "s"})

	toClients, toServers := r.takeSockets()
	closeAll(toClients)
	for tick := time.Tick(20 * time.Millisecond); b.book.Count("does not answer") == 0; <-tick {
		testkit.Check(t, b.Ctx.Err())
	}
	closeAll(toServers)
	b.Publish("t", "after the gap")
	testkit.WantEqual(t, "the message", string(b.receive(c).Payload()), "after the gap")
}
