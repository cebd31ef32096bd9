package pulsarwire

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

// repeatsAmong sends each sequence ID as its own payload, and returns those whose receipts name no message.
func repeatsAmong(p *producer, sequenceIDs ...int) (repeats []int) {
	p.t.Helper()
	for _, id := range sequenceIDs {
		if p.send(id, strconv.Itoa(id)) == noID {
			repeats = append(repeats, id)
		}
	}
	return repeats
}

func TestSequenceIDIsStoredOnceInAnyOrderAndAcrossAReopen(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		p := s.connect().produce("orders", named)
		testkit.WantEqual(t, "a new producer's last sequence ID", p.lastSequenceID, -1)
		testkit.WantList(t, "repeats", repeatsAmong(p, 0, 5, 2, 0, 5), 0, 5)

		s.restart()
		p = s.connect().produce("orders", named)
		testkit.WantEqual(t, "last sequence ID", p.lastSequenceID, 5)
		testkit.WantList(t, "repeats after a reopen", repeatsAmong(p, 0, 1, 2, 3, 5, 6, 1), 0, 2, 5, 1)
		testkit.WantList(t, "repeats of another name", repeatsAmong(s.connect().produce("orders", fields{producerName: "till"}), 0))
		s.wantStored("0", "5", "2", "1", "3", "6", "0")
	})
}

func TestBatchThatOverlapsAnEarlierOneStoresOnlyWhatIsNew(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		p := s.connect().produce("orders", named)
		for _, ids := range [][]int{{0, 1, 2}, {1, 2, 3, 4}} {
			var batch []byte
			for _, id := range ids {
				batch = append(append(batch, sized(fields{3: 1, 8: id}.encode())...), strconv.Itoa(id)...)
			}
			p.send(ids[0], string(batch), fields{metadataBatchCount: len(ids)})
		}
		s.wantStored("0", "1", "2", "3", "4")
	})
}

func TestNoDedupStoresEveryRepeat(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.connect().produce("orders", named).send(0, "0")
		s.serve(pulsar.Options{NoAuth: true, NoDedup: true})
		testkit.WantList(t, "repeats", repeatsAmong(s.connect().produce("orders", named), 0, 1, 1))
		s.wantStored("0", "0", "1", "1")
	})
}

func TestProducerThatComesBackAfterItsNamesakeLosesNothing(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		first := s.connect().produce("orders", fields{producerName: "web"})
		first.send(0, "a")
		s.restart()
		first = s.comeBack(first)
		first.send(0, "a")
		s.wantStored("a")

		s.restart()
		s.connect().produce("orders", fields{producerName: "web"}).send(1, "b")
		s.restart()
		s.comeBack(first).send(1, "c")
		s.wantStored("a", "b", "c")
	})
}

func TestALateSequenceIDIsStoredHoweverManyHaveOvertakenIt(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "keeps"})
		p := s.connect().produce("orders")
		var frames []byte
		for sequenceID := 1; sequenceID <= limit.NumberGaps+1; sequenceID++ {
			frames = append(frames, p.frame(sequenceID, "x")...)
		}
		p.write(frames)
		testkit.WantEqual(t, "receipts", len(p.take(cmdSendReceipt)), limit.NumberGaps+1)
		testkit.WantEqual(t, "the late one's entry", p.send(0, "late").entry, limit.NumberGaps+2)
	})
}

// comeBack opens a producer again on a new connection, as its client would.
func (s *site) comeBack(p *producer) *producer {
	s.t.Helper()
	return s.connect().produce("orders", p.request, fields{2: 1, producerTopicEpoch: p.topicEpoch})
}

func TestProducerThatComesBackAfterANamesakeOfAnotherAccessModeLosesNothing(t *testing.T) {
	t.Parallel()
	for _, modes := range [][2]int{{accessShared, accessExclusive}, {accessExclusive, accessShared}} {
		t.Run(fmt.Sprint(modes), func(t *testing.T) {
			atSite(t, func(_ testkit.Bubble, s *site) {
				first := s.connect().produce("orders", named, fields{producerAccess: modes[0]})
				first.send(0, "a")
				first.hangUp()
				first = s.comeBack(first)
				first.send(0, "a")
				first.hangUp()

				second := s.connect().produce("orders", named, fields{producerAccess: modes[1]})
				second.send(1, "b")
				second.hangUp()
				s.comeBack(first).send(1, "c")
				s.wantStored("a", "b", "c")
			})
		})
	}
}

func TestProducerThatWasOpenedWithoutDedupLosesNothingOnceThatIsOn(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		testkit.WantList(t, "repeats", repeatsAmong(s.connect().produce("orders", named), 0, 1))
		s.serve(pulsar.Options{NoAuth: true, NoDedup: true})
		second := s.connect().produce("orders", named)
		second.send(0, "a")
		s.serve(pulsar.Options{NoAuth: true})
		s.comeBack(second).send(1, "b")
		s.wantStored("0", "1", "a", "b")
	})
}

func TestProducerThatComesBackAfterAForgottenNamesakeLosesNothing(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		first := s.connect().produce("orders", named)
		first.hangUp()
		second := s.connect().produce("orders", named)
		time.Sleep(limit.SenderLife + time.Minute)
		testkit.Must(s.Reap(s.Ctx))
		second.send(0, "a")
		second.hangUp()
		s.comeBack(first).send(0, "b")
		s.wantStored("a", "b")
	})
}

func TestOnlyTheOlderHalfOfTooManyGapsCountsAsStored(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "keeps"})
		p := s.connect().produce("orders")
		var frames []byte
		for gaps := range limit.NumberGaps + 2 {
			frames = append(frames, p.frame(2*gaps, "x")...)
		}
		p.write(frames)
		testkit.WantEqual(t, "receipts", len(p.take(cmdSendReceipt)), limit.NumberGaps+2)
		testkit.WantList(t, "repeats", repeatsAmong(p, limit.NumberGaps-1, limit.NumberGaps+1), limit.NumberGaps-1)
	})
}

func TestExclusiveProducerIsFencedByANamesakeOnATopicThatWasMadeAnew(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		first := s.connect().produce("orders", named, fields{producerAccess: accessExclusive})
		first.hangUp()
		testkit.Check(t, s.DeleteTopic(s.Ctx, "orders"))
		time.Sleep(time.Second)
		second := s.connect().produce("orders", first.request)
		second.send(0, "a")
		second.hangUp()
		back := s.connect().newProducer("orders", first.request, fields{producerTopicEpoch: first.topicEpoch})
		wantRefusal(t, back.open(), producerFenced, "another exclusive producer")
	})
}
