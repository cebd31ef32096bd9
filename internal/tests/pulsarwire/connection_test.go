package pulsarwire

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

func sizeOnly(size int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

func TestMalformedFrameClosesOnlyItsOwnConnection(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		bystander := s.connect().produce("orders")
		p := s.connect().produce("orders") // the first producer of each connection has the same ID, so its frames fit any
		single := string(sized(fields{3: 1}.encode())) + "x"
		var stored []string
		for name, bad := range map[string][]byte{
			"an empty frame":                       sized(),
			"a frame past the limit":               sizeOnly(7<<20 + 1),
			"the largest size":                     sizeOnly(-1),
			"a command longer than its frame":      sized(sizeOnly(100)),
			"a command that is not protobuf":       sized(sized([]byte{0xff, 0xff})),
			"an unknown command":                   frameOf(999, nil),
			"a command that only brokers send":     frameOf(cmdConnected, nil),
			"a second CONNECT":                     frameOf(cmdConnect, fields{1: "raw"}),
			"a send of an unknown producer":        (&producer{id: 77}).frame(0, "x"),
			"a send with no metadata":              frameOf(cmdSend, fields{1: p.id, 2: 0}),
			"a batch with too few messages":        p.frame(0, single, fields{metadataBatchCount: 2}),
			"a batch with too many messages":       p.frame(0, single+single, fields{metadataBatchCount: 1}),
			"a payload that is not what it claims": p.frame(0, "x", fields{metadataCompression: 2, metadataUncompressedSize: 10}),
		} {
			offender := s.connect().produce("orders")
			offender.write(bad)
			testkit.WantEqual(t, "open after "+name, offender.isOpen(), false)
			bystander.send(len(stored), name)
			stored = append(stored, name)
		}
		s.wantStored(stored...)
		testkit.WantEqual(t, "logged", s.book.Count("malformed frame") > 0, true)
	})
}

func TestFirstFrameMustBeASmallConnect(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		for name, first := range map[string][]byte{
			"a ping":          frameOf(cmdPing, nil),
			"more than 8 KiB": sizeOnly(8<<10 + 1),
			"HTTP":            []byte("GET / HTTP/1.1\r\n\r\n"),
		} {
			c := s.dial(nil)
			c.write(first)
			testkit.WantEqual(t, "open after "+name, c.isOpen(), false)
		}
	})
}

func TestClientHasTenSecondsForItsFirstFrame(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		c := s.dial(nil)
		time.Sleep(9 * time.Second)
		testkit.WantEqual(t, "open after 9 seconds", c.isOpen(), true)
		time.Sleep(time.Second)
		testkit.WantEqual(t, "open after 10 seconds", c.isOpen(), false)
	})
}

func TestSilentClientIsPingedAndCutOffAndItsMessagesMove(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		silent := s.connect().consume("orders", shared, plenty)
		silent.ignoresPings.Store(true)
		silent.want("a", "b")
		other := s.connect().consume("orders", shared, plenty)

		time.Sleep(29 * time.Second)
		testkit.WantEqual(t, "pings after 29 seconds", len(silent.take(cmdPing)), 0)
		time.Sleep(30 * time.Second)
		testkit.WantEqual(t, "pings after 59 seconds", len(silent.take(cmdPing)), 1)
		other.want()
		time.Sleep(time.Second)
		testkit.WantEqual(t, "the silent one is open", silent.isOpen(), false)
		testkit.WantEqual(t, "redeliveries", other.want("a", "b")[0].redeliveries, 0)

		time.Sleep(10 * time.Minute)
		testkit.WantEqual(t, "the one that answers pings is open", other.isOpen(), true)
	})
}

func TestClientThatDoesNotReadDelaysNobodyAndIsCutOff(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		const held = 10
		s.Publish("orders", slices.Repeat([]string{strings.Repeat("x", 20<<10)}, held)...)
		stuck := s.connect().consume("orders", shared, 0)
		stuck.stopsReading.Store(true)
		stuck.flow(held)
		testkit.WantEqual(t, "read by the stuck one", len(stuck.messages()), 1)

		start := time.Now()
		other := s.connect().consume("orders", shared, plenty)
		s.connect().produce("orders").send(0, "new")
		wantSuccess(t, other.ack(other.want("new")[0].id))
		testkit.WantEqual(t, "delay", time.Since(start), 0)

		time.Sleep(30 * time.Second)
		testkit.WantEqual(t, "taken over", len(other.messages()), held)
		testkit.WantEqual(t, "the end of the stuck one's stream", testkit.ErrorOf(io.Copy(io.Discard, stuck.socket)), nil)
	})
}

func TestClientThatDoesNotReadHoldsLittleHoweverManyPartitionsItHas(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		const partitions = 16
		s.Partitioned("orders", partitions)
		s.Publish("orders", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, partitions)...)
		stuck := s.connect()
		var flows [][]byte
		for number := range partitions {
			flows = append(flows, frameOf(cmdFlow, fields{1: stuck.consume(partition(number), shared, 0).id, 2: plenty}))
		}
		stuck.stopsReading.Store(true)
		for _, flow := range flows {
			stuck.write(flow)
			synctest.Wait()
		}
		if held := s.subscriptions()[0].InFlight; held > 6 {
			t.Errorf("%d MiB are in flight", held)
		}
	})
}

// busyClients leaves a consumer with a message, a producer that waits for its turn, and a client that has not greeted.
func busyClients(s *site) []*client {
	c := s.connect()
	c.produce("orders", fields{producerAccess: accessExclusive}).send(0, "a")
	c.consume("orders", keyShared, plenty).want("a")
	return []*client{c, s.connect().produce("orders", fields{producerAccess: accessWait}).client, s.dial(nil)}
}

func wantAllClosed(s *site, clients []*client) {
	s.t.Helper()
	for _, c := range clients {
		testkit.WantEqual(s.t, "a connection is open", c.isOpen(), false)
	}
	testkit.WantError(s.t, testkit.ErrorOf(s.network.Accept()), net.ErrClosed)
}

func TestServeReturnsErrClosedWhenTheLogCloses(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		clients, start := busyClients(s), time.Now()
		testkit.Check(t, s.Close())
		testkit.WantError(t, <-s.served, brock.ErrClosed)
		testkit.WantEqual(t, "delay", time.Since(start), 0)
		wantAllClosed(s, clients)
		testkit.WantError(t, pulsar.Serve(s.Ctx, s.Log, testkit.NewNetwork(), pulsar.Options{}), brock.ErrClosed)
	})
}

func TestServeReturnsNilAndFreesAllWhenItsContextEnds(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		clients, start := busyClients(s), time.Now()
		s.cancel()
		testkit.Check(t, <-s.served)
		testkit.WantEqual(t, "delay", time.Since(start), 0)
		s.Publish("orders", "b")
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), "a#1", "b#1")
		wantAllClosed(s, clients)
	})
}

func TestConsumerIsToldToTryAgainWhileTheOneInItsPlaceDoesNotAnswer(t *testing.T) {
	t.Parallel()
	for name, terms := range map[string]struct {
		subscriptionType int
		options          fields
		refusal          int64
	}{
		"Exclusive":   {exclusive, nil, consumerBusy},
		"a reader":    {exclusive, fields{subscribeDurable: false}, consumerBusy},
		"hash ranges": {keyShared, sticky(0, math.MaxUint16), consumerAssignError},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				s.Publish("orders", "a")
				old := s.connect().consume("orders", terms.subscriptionType, plenty, terms.options)
				old.want("a")
				back, began := s.connect().newConsumer("orders", terms.subscriptionType, terms.options), time.Now()
				testkit.WantEqual(t, "the refusal while the other answers", back.subscribe().code, terms.refusal)
				testkit.WantEqual(t, "the time that it took", time.Since(began), 0)

				old.ignoresPings.Store(true)
				for range 3 {
					wantRefusal(t, back.subscribe(), serviceNotReady, "does not answer")
				}
				testkit.WantEqual(t, "the time that all those took", time.Since(began), time.Second)
				testkit.WantEqual(t, "warnings", s.book.Count("does not answer"), 1)
				testkit.WantEqual(t, "the other is still connected", old.isOpen(), true)

				// It was only slow.
				old.write(frameOf(cmdPong, nil))
				old.ignoresPings.Store(false)
				synctest.Wait()
				testkit.WantEqual(t, "the refusal once it has answered", back.subscribe().code, terms.refusal)

				// Now its connection ends while the server waits for it.
				old.ignoresPings.Store(true)
				time.AfterFunc(time.Millisecond, func() { _ = old.socket.Close() })
				wantSuccess(t, back.subscribe())
				back.flow(plenty)
				back.want("a")
			})
		})
	}
}

func TestMessageThatTheGoClientCannotTakeStopsOnlyItsConsumerAndIsLogged(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		large := strings.Repeat("x", 20<<10)
		s.Publish("orders", "a", large)
		s.Opts.MaxMessageBytes = 1 << 10
		s.restart()
		goClient := s.dial(nil)
		wantSuccess(t, goClient.call(cmdConnect, fields{1: "Pulsar-Go-v0.20.0", 4: 19}, cmdConnected).refusal())
		c := goClient.consume("orders", shared, plenty)
		c.want("a")
		c.await(cmdCloseConsumer)
		testkit.WantEqual(t, "the connection is open", c.isOpen(), true)
		testkit.WantEqual(t, "warnings", s.book.Count("raise MaxMessageBytes"), 1)

		s.connect().consume("orders", shared, plenty).want("a", large)
	})
}
