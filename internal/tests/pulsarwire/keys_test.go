package pulsarwire

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/murmur3"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/testkit"
)

// A holder is a consumer with the messages that it has not settled, in the order in which they came.
type holder struct {
	*consumer
	permits int
	held    []message
}

// A keyModel drives Key_Shared consumers at random, and checks each message that they get.
type keyModel struct {
	*site
	random    *rand.Rand
	holders   []*holder
	published int
	// waiting has, for each key, the sorted entries that are neither acked nor held.
	waiting map[string][]int64
}

func (k *keyModel) step() {
	if len(k.holders) == 0 {
		k.join()
	}
	h := k.holders[k.random.IntN(len(k.holders))]
	switch roll := k.random.IntN(20); {
	case roll < 4:
		k.publish()
	case roll < 9:
		k.allow(h, 1+k.random.IntN(5))
	case roll < 11 && len(k.holders) < 4:
		k.join()
	case roll == 11:
		k.giveBack(h.held...)
		k.holders = slices.DeleteFunc(k.holders, func(other *holder) bool { return other == h })
		h.hangUp()
	case len(h.held) == 0:
	case roll == 12:
		k.giveBack(h.held...)
		h.held = nil
		h.redeliverAll(0)
	case roll < 15:
		m := k.pick(h)
		k.giveBack(m)
		h.nack(m.id)
	default:
		wantSuccess(k.t, h.ack(k.pick(h).id))
	}
	k.collect()
}

func (k *keyModel) join() {
	k.holders = append(k.holders, &holder{consumer: k.connect().consume("orders", keyShared, 0)})
}

func (k *keyModel) allow(h *holder, permits int) {
	h.permits += permits
	h.flow(permits)
}

func (k *keyModel) publish() {
	key := string(rune('a' + k.random.IntN(6)))
	k.PublishByInitial(key)
	k.published++
	k.waiting[key] = append(k.waiting[key], int64(k.published))
}

func (k *keyModel) pick(h *holder) message {
	i := k.random.IntN(len(h.held))
	m := h.held[i]
	h.held = slices.Delete(h.held, i, i+1)
	return m
}

func (k *keyModel) giveBack(messages ...message) {
	for _, m := range messages {
		k.waiting[m.key] = append(k.waiting[m.key], m.id.entry)
		slices.Sort(k.waiting[m.key])
	}
}

// collect checks that each message is the oldest that waits of its key, and that no other consumer holds that key.
func (k *keyModel) collect() {
	for _, h := range k.holders {
		for _, m := range h.messages() {
			waiting := k.waiting[m.key]
			i := slices.Index(waiting, m.id.entry)
			if i != 0 {
				k.t.Fatalf("entry %d of key %s has come while these wait: %v", m.id.entry, m.key, waiting)
			}
			k.waiting[m.key] = slices.Delete(waiting, i, i+1)
			for _, other := range k.holders {
				if other != h && slices.ContainsFunc(other.held, func(held message) bool { return held.key == m.key }) {
					k.t.Fatalf("entry %d has brought key %s to a second consumer", m.id.entry, m.key)
				}
			}
			if h.permits--; h.permits < 0 {
				k.t.Fatalf("entry %d has come without a permit", m.id.entry)
			}
			h.held = append(h.held, m)
		}
	}
}

// drain acks until nothing more comes.
func (k *keyModel) drain() {
	k.join()
	for _, h := range k.holders {
		k.allow(h, plenty)
	}
	for {
		k.collect()
		i := slices.IndexFunc(k.holders, func(h *holder) bool { return len(h.held) > 0 })
		if i < 0 {
			return
		}
		wantSuccess(k.t, k.holders[i].ack(k.pick(k.holders[i]).id))
	}
}

func TestKeySharedKeepsEachKeyInOrderAndWithOneConsumer(t *testing.T) {
	t.Parallel()
	for seed := range testkit.Size(10, 2) {
		t.Run("seed "+strconv.Itoa(seed), func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				k := &keyModel{site: s, random: rand.New(rand.NewPCG(uint64(seed), 0)), waiting: map[string][]int64{}}
				for range 500 {
					k.step()
				}
				k.drain()
				for key, entries := range k.waiting {
					testkit.WantList(t, "never delivered of key "+key, entries)
				}
				testkit.WantEqual(t, "backlog", s.subscriptions()[0].Backlog, 0)
			})
		})
	}
}

func sticky(first, last int) fields {
	return fields{subscribeKeySharedMeta: fields{1: 1, 3: fields{1: first, 2: last}}}
}

func TestStickyHashRangesChooseTheConsumerOfEachKey(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		const half = 1 << 15
		var lowKeys, highKeys []string
		for key := 'a'; key <= 'z'; key++ {
			s.PublishByInitial(string(key))
			if murmur3.StringSum32(string(key))&math.MaxUint16 < half {
				lowKeys = append(lowKeys, string(key))
			} else {
				highKeys = append(highKeys, string(key))
			}
		}
		c := s.connect()
		low := c.consume("orders", keyShared, plenty, sticky(0, half-1))
		low.want(lowKeys...)

		wantRefusal(t, c.newConsumer("orders", keyShared, sticky(half-1, half)).subscribe(), consumerAssignError, "overlaps")
		wantRefusal(t, c.newConsumer("orders", keyShared, sticky(half, 2*half)).subscribe(), consumerAssignError, "not within")
		wantRefusal(t, c.newConsumer("orders", keyShared).subscribe(), consumerAssignError, "or none")
		high := c.consume("orders", keyShared, plenty, sticky(half, 2*half-1))
		high.want(highKeys...)

		// The keys of a range that nobody has wait for a consumer that asks for it.
		low.close()
		high.want()
		c.consume("orders", keyShared, plenty, sticky(0, half-1)).want(lowKeys...)
	})
}

func TestKeySharedRepeatsANackedMessageBeforeUnsentOnesOfItsKey(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.PublishByInitial("a1", "a2", "a3")
		c := s.connect().consume("orders", keyShared, 0)
		c.flow(1)
		first := c.want("a1")[0]
		s.connect().consume("orders", keyShared, plenty).want() // its permits make the server read ahead
		c.nack(first.id)
		c.flow(plenty)
		c.want("a1", "a2", "a3")
	})
}

func TestKeySharedKeepsAKeysOrderAfterRedeliverAll(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.PublishByInitial("a1", "a2", "a3")
		c := s.connect().consume("orders", keyShared, 1)
		c.want("a1")
		s.connect().consume("orders", keyShared, plenty).want() // its permits make the server read ahead
		c.redeliverAll(0)
		c.flow(plenty)
		c.want("a1", "a2", "a3")
	})
}

// ownersOfKeys publishes many keys, has the consumers ack them, and returns the index of each key's consumer.
func ownersOfKeys(s *site, consumers []*consumer) map[string]int {
	messages := make([]brock.Message, 200)
	for i := range messages {
		messages[i] = brock.Message{Key: strconv.Itoa(i), Payload: []byte("x")}
	}
	testkit.Must(s.MustTopic("orders").Publish(s.Ctx, messages...))
	owners := map[string]int{}
	for i, c := range consumers {
		for _, m := range c.messages() {
			owners[m.key] = i
			wantSuccess(s.t, c.ack(m.id))
		}
	}
	testkit.WantEqual(s.t, "keys delivered", len(owners), len(messages))
	return owners
}

func TestKeysMoveOnlyToAConsumerThatComesOrFromOneThatGoes(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		var consumers []*consumer
		join := func() { consumers = append(consumers, s.connect().consume("orders", keyShared, plenty)) }
		for range 3 {
			join()
		}
		ofThree := ownersOfKeys(s, consumers)
		join()
		ofFour := ownersOfKeys(s, consumers)
		consumers[0].close()
		withoutFirst := ownersOfKeys(s, consumers)

		taken := 0
		for key, owner := range ofFour {
			if owner == 3 {
				taken++
			} else {
				testkit.WantEqual(t, "the owner of "+key+" after a join", owner, ofThree[key])
			}
			if owner != 0 {
				testkit.WantEqual(t, "the owner of "+key+" after a leave", withoutFirst[key], owner)
			}
		}
		testkit.WantEqual(t, "the new consumer has about a quarter", 40 <= taken && taken <= 60, true)
	})
}

func TestANackLeavesTheUnsentMessagesOfOtherKeysAlone(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		fast := s.connect().consume("orders", keyShared, plenty)
		s.connect().consume("orders", keyShared, 0)
		s.PublishByInitial("a1", "b1", "b2", "b3")
		id := fast.want("a1")[0].id
		before := s.subscriptions()[0].Delivered
		fast.nack(id)
		fast.want("a1")
		testkit.WantEqual(t, "messages taken again", s.subscriptions()[0].Delivered-before, 1)
	})
}

func TestAConsumerThatJoinsGetsItsShareOfTheBusyKeys(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		first := s.connect().consume("orders", keyShared, plenty)
		ownersOfKeys(s, []*consumer{first})
		busy := strings.Split("abcdefghij", "")
		s.PublishByInitial(busy...)
		held := first.want(busy...)
		second := s.connect().consume("orders", keyShared, plenty)
		for _, m := range held {
			wantSuccess(t, first.ack(m.id))
		}
		s.PublishByInitial(busy...)
		testkit.WantList(t, "messages of each", []int{len(first.messages()), len(second.messages())}, 5, 5)
	})
}

func TestANackIsAnsweredWhileAnotherConsumerHasFilledTheLookahead(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		fast := s.connect().consume("orders", keyShared, plenty)
		s.connect().consume("orders", keyShared, 0)
		s.PublishByInitial("a1")
		large := brock.Message{Key: "b", Payload: make([]byte, limit.LookaheadBytes/4)}
		testkit.Must(s.MustTopic("orders").Publish(s.Ctx, slices.Repeat([]brock.Message{large}, 5)...))
		id := fast.want("a1")[0].id
		testkit.WantEqual(t, "warnings", s.book.Count("Key_Shared consumers wait"), 1)
		fast.nack(id)
		fast.want("a1")
	})
}
