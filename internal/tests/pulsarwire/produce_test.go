package pulsarwire

import (
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

var named = fields{producerName: "shop"}

// wantSendRefused sends a frame with a good one behind it, and checks that the producer is told the cause once and can then go on.
func wantSendRefused(p *producer, frame []byte, cause string) {
	p.t.Helper()
	p.write(frame, p.frame(1000, "behind"))
	testkit.WantEqual(p.t, "the closed producer", p.await(cmdCloseProducer).numbers[1], int64(p.id))
	testkit.WantEqual(p.t, "receipts", len(p.take(cmdSendReceipt)), 0)
	wantRefusal(p.t, p.open(), quotaExceeded, cause)
	wantSuccess(p.t, p.open())
}

func TestRefusedSendStoresNothingAndNamesItsCause(t *testing.T) {
	t.Parallel()
	for cause, refused := range map[string]func(*producer) []byte{
		"checksum": func(p *producer) []byte {
			damaged := p.frame(1, "x")
			damaged[len(damaged)-1] ^= 1
			return damaged
		},
		"decompressed": func(p *producer) []byte {
			return p.frame(1, "x", fields{metadataCompression: 3, metadataUncompressedSize: 32<<20 + 1})
		},
		"100000 messages": func(p *producer) []byte { return p.frame(1, "x", fields{metadataBatchCount: 100_001}) },
		"MaxMessageBytes": func(p *producer) []byte { return p.frame(1, strings.Repeat("x", 5<<20+1)) },
	} {
		t.Run(cause, func(t *testing.T) {
			atSite(t, func(_ testkit.Bubble, s *site) {
				p := s.connect().produce("orders", named)
				p.send(0, "before")
				wantSendRefused(p, refused(p), cause)
				p.send(1, "after")
				s.wantStored("before", "after")
			})
		})
	}
}

func TestFullBacklogRefusesSendsUntilThereIsRoom(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustConfigure("orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 2, RejectWhenFull: true}})
		c := s.connect().consume("orders", shared, plenty)
		p := s.connect().produce("orders", named)
		p.send(0, "a")
		p.send(1, "b")
		wantSendRefused(p, p.frame(2, "c"), "backlog")
		s.wantStored("a", "b")

		wantSuccess(t, c.ack(c.want("a", "b")[0].id))
		p.send(2, "c")
		c.want("c")
	})
}

// A troubledFile calls a function before each sync, once the test has set one.
type troubledFile struct {
	disk.File
	beforeSync *atomic.Pointer[func() error]
}

func (f troubledFile) Sync() error {
	if before := f.beforeSync.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	return f.File.Sync()
}

func (s *site) restartWithSyncs() (beforeSync *atomic.Pointer[func() error]) {
	beforeSync = new(atomic.Pointer[func() error])
	s.Opts.NoSync = false
	s.Hooks.OpenJournal = func(path string) (disk.File, error) {
		file, err := disk.Open(path)
		return troubledFile{file, beforeSync}, err
	}
	s.restart()
	return beforeSync
}

func TestNoReceiptComesBeforeTheSync(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		beforeSync := s.restartWithSyncs()
		p := s.connect().produce("orders", named)
		c := s.connect().consume("orders", shared, plenty)
		first := p.send(0, "a")
		c.want("a")

		synced := make(chan error)
		beforeSync.Store(new(func() error { return <-synced }))
		p.write(p.frame(1, "b"), p.frame(1, "b"), p.frame(2, "c"))
		c.write(frameOf(cmdAck, fields{1: c.id, 2: 0, 3: idFields([]messageID{first}), 8: c.newID()}))
		time.Sleep(time.Second)
		testkit.WantEqual(t, "early receipts", len(p.take(cmdSendReceipt)), 0)
		testkit.WantEqual(t, "early answers to the ack", len(c.take(cmdAckResponse)), 0)
		testkit.WantEqual(t, "early messages", len(c.messages()), 0)

		close(synced)
		for _, entry := range []int64{2, -1, 3} {
			testkit.WantEqual(t, "the entry in a receipt", p.await(cmdSendReceipt).id(3).entry, entry)
		}
		wantSuccess(t, c.await(cmdAckResponse).refusal())
		c.want("b", "c")
	})
}

func TestNoReceiptComesAfterAFailedSync(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		beforeSync := s.restartWithSyncs()
		p := s.connect().produce("orders", named)
		p.send(0, "a")

		beforeSync.Store(new(func() error { return syscall.EIO }))
		p.write(p.frame(1, "b"), p.frame(1, "b"))
		time.Sleep(time.Second)
		testkit.WantEqual(t, "receipts", len(p.take(cmdSendReceipt)), 0)
		testkit.WantEqual(t, "open", p.isOpen(), false)
		testkit.WantError(t, s.Close(), syscall.EIO)

		// The client cannot know whether the message is stored, so it sends it again.
		beforeSync.Store(nil)
		s.Open()
		s.serve(pulsar.Options{NoAuth: true})
		s.connect().produce("orders", named).send(1, "b")
		s.wantStored("a", "b")
	})
}

func TestExclusiveProducerThatWasSupersededIsFencedAfterAReopen(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		old := s.connect().produce("orders", fields{producerName: "old", producerAccess: accessExclusive})
		old.send(0, "a")
		wantRefusal(t, s.connect().newProducer("orders", fields{producerAccess: accessExclusive}).open(), producerFenced, "old")
		heir := s.connect().produce("orders", fields{producerName: "heir", producerAccess: accessFencing})
		old.await(cmdCloseProducer)
		old.write(old.frame(1, "fenced"))
		s.wantStored("a")

		s.restart()
		comeBack := func(p *producer) *producer {
			return s.connect().newProducer("orders", p.request, fields{2: 1, producerAccess: accessExclusive, producerTopicEpoch: p.topicEpoch})
		}
		wantRefusal(t, comeBack(old).open(), producerFenced, "another exclusive producer")
		heir = comeBack(heir)
		wantSuccess(t, heir.open())
		heir.send(0, "b")
		s.wantStored("a", "b")
	})
}

func TestExclusiveProducerThatComesBackTakesOverFromItsOldConnection(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		old := s.connect().produce("orders", fields{producerName: "leader", producerAccess: accessExclusive})
		back := s.connect().newProducer("orders", old.request, fields{2: 1, producerTopicEpoch: old.topicEpoch})
		wantSuccess(t, back.open())
		back.send(0, "a")
		s.wantStored("a")
	})
}

func partition(number int) string { return "orders-partition-" + strconv.Itoa(number) }

func TestScheduledMessageLandsInThePartitionThatItsProducerChose(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		const partitions = 4
		s.Partitioned("orders", partitions)
		start := time.Now()
		for i := range partitions {
			// They all have one key, so its hash would put them together.
			p := s.connect().produce(partition(i))
			for sequenceID, delay := range []time.Duration{time.Minute, time.Hour} {
				id := p.send(sequenceID, delay.String()+strconv.Itoa(i), fields{metadataKey: "k", metadataDeliverAt: start.Add(delay).UnixMilli()})
				testkit.WantEqual(t, "the ID in the receipt", id, noID)
			}
		}
		for _, delay := range []time.Duration{time.Minute, time.Hour} {
			var consumers []*consumer
			for i := range partitions {
				consumers = append(consumers, s.connect().consume(partition(i), exclusive, plenty))
			}
			time.Sleep(time.Until(start.Add(delay - time.Second)))
			consumers[0].want()
			time.Sleep(time.Second)
			for i, c := range consumers {
				wantSuccess(t, c.ack(c.want(delay.String() + strconv.Itoa(i))[0].id))
			}
			s.restart()
		}
	})
}

func TestRefusedExclusiveProducerKeepsItsClaimAgainstABystander(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		owner := s.connect().produce("orders", fields{producerAccess: accessExclusive})
		owner.write(owner.frame(0, "x", fields{metadataBatchCount: 100_001}))
		owner.await(cmdCloseProducer)
		wantRefusal(t, owner.newProducer("orders").open(), producerBusy, "held by the exclusive producer")
		wantRefusal(t, owner.open(), quotaExceeded, "refused")
		wantSuccess(t, owner.open())
	})
}

func TestOnlyAMessageThatWasMovedFromAnotherTopicMayMissTheSchema(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		testkit.Must(s.MustTopic("orders").RegisterSchema(s.Ctx, `"int"`))
		from := func(topic string) fields { return fields{metadataProperties: fields{1: "REAL_TOPIC", 2: topic}} }
		p := s.connect().produce("orders")
		for _, topic := range []string{"", "no name", fullName("orders"), fullName(partition(0))} {
			wantSendRefused(p, p.frame(0, "no int", from(topic)), "does not fit")
		}
		p.send(0, "no int", from(fullName("inbox")))
		p.send(1, "\x02", from(fullName("inbox")))
		stored := s.RecordsOf("orders")
		testkit.WantList(t, "versions", []int{stored[0].SchemaVersion, stored[1].SchemaVersion}, 0, 1)
	})
}
