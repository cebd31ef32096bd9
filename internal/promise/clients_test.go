package promise_test

// The files named clients-* in testdata were written once, by fillClients, and must never be written again.
// They are written and checked on a fake clock, since a token expires and a topic forgets a silent sender.

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

var (
	clientsFixture = fixture{format: 2, prefix: "clients-"}
	gatewayOf      = bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)

	// Both rounds store the same. The killed store has the first in its snapshot, and the second in its journal alone.
	rounds = []string{"early", "late"}
)

const (
	// chosenPartition is not where the key of a client's messages leads, nor where a topic's first message without a key goes.
	chosenPartition = 2
	clientsKey      = "hello"
	tokenLife       = 24 * time.Hour
	pinnedDelay     = 2 * time.Hour
)

// A client uses the token and the namespace of one round, which both have that round's name.
type client struct {
	*testkit.Store
	caller *gateway.Caller
	round  string
}

func admit(s *testkit.Store, round, secret string) client {
	caller := must(gatewayOf(s.Log).Admit(proxy.Peer{}, secret))
	must(0, caller.Introduce("", "process"))
	return client{s, caller, round}
}

func (c client) topic(name string) string { return "public/" + c.round + "/" + name }

func (c client) open(name string) *state.Topic {
	return must(c.caller.Open(c.Ctx, access.Publish, c.topic(name), nil))
}

func (c client) produce(topic string, claim ingest.Claim) (*gateway.Producer, error) {
	partition := must(c.caller.OpenPartition(c.Ctx, access.Publish, gateway.Address{Topic: c.topic(topic), Partition: chosenPartition}, false))
	return c.caller.Produce(c.Ctx, partition, gateway.ProducerRequest{Claim: claim, Peer: proxy.Peer{Name: "producer"}, Deduplicate: true})
}

func incoming(payload string) ingest.Message {
	return ingest.Message{Message: record.Message{Key: clientsKey, Payload: []byte(payload)}}
}

func (c client) send(p *gateway.Producer, m ingest.Message, number uint64) {
	must(0, must(p.Publish(c.Ctx, []ingest.Message{m}, []uint64{number})).Receipt.Wait(c.Ctx))
}

func (c client) sendNumbers(p *gateway.Producer, numbers ...uint64) {
	for _, number := range numbers {
		c.send(p, incoming(fmt.Sprint(number)), number)
	}
}

func (c client) call(number, confirmed uint64) ingest.Answer {
	call := &ingest.Call{Sender: c.caller.Sender(), Number: number, Confirmed: confirmed, Messages: []ingest.Message{incoming(fmt.Sprint(number))}}
	answer := must(c.caller.Publish(c.Ctx, c.open("calls"), call))
	must(0, answer.Receipt.Wait(c.Ctx))
	return answer
}

// placed gives each of a topic's messages as "payload in partition".
func (c client) placed(topic string) (labels []string) {
	for _, r := range c.RecordsOf(c.topic(topic)) {
		labels = append(labels, fmt.Sprintf("%s in %d", r.Payload, r.ID.Partition))
	}
	return labels
}

func fillClients(s *testkit.Store) {
	// What the second round undoes is then in the snapshot, so only the journal's entries can remove it.
	for _, round := range rounds {
		must(0, s.ConfigureNamespace(s.Ctx, "public/forgotten-"+round, flowDefault))
		must(0, gatewayOf(s.Log).DeclareTenant(s.Ctx, "withdrawn-"+round, true))
		createToken(s, access.Token{Name: "revoked-" + round, Consume: []string{"orders"}})
	}
	fillRound(s, rounds[0])
	must(0, s.Verify(s.Ctx)) // for its checkpoint
	fillRound(s, rounds[1])
}

// createToken keeps the secret in a topic, since it is random and the checks need it.
func createToken(s *testkit.Store, draft access.Token) string {
	_, secret, err := gatewayOf(s.Log).CreateToken(s.Ctx, draft)
	must(0, err)
	s.Publish("secret-"+draft.Name, secret)
	return secret
}

func secretOf(s *testkit.Store, token string) string {
	return string(s.RecordsOf("secret-" + token)[0].Payload)
}

func fillRound(s *testkit.Store, round string) {
	g := gatewayOf(s.Log)
	must(0, g.DeclareTenant(s.Ctx, "declared-"+round, true))
	must(0, g.DeclareTenant(s.Ctx, "withdrawn-"+round, false))
	must(0, g.ForgetNamespace(s.Ctx, "public/forgotten-"+round))
	must(0, g.RevokeToken(s.Ctx, "revoked-"+round))

	draft := access.Token{Name: round, Publish: []string{round + "/*"}, Consume: []string{round + "/calls"}, Expires: flowStart.Add(tokenLife)}
	c := admit(s, round, createToken(s, draft))
	defer c.caller.Leave()
	for _, topic := range []string{"numbered", "exclusive", "pinned"} {
		must(0, g.CreateTopic(s.Ctx, c.topic(topic), 4))
	}
	c.call(1, 0)
	c.call(2, 1)

	numbered := must(c.produce("numbered", ingest.Claim{}))
	c.sendNumbers(numbered, 1, 2, 5)
	numbered.Close()
	for range 2 {
		must(c.produce("exclusive", ingest.Claim{Exclusive: true})).Close()
	}
	pinned, delayed := must(c.produce("pinned", ingest.Claim{})), incoming("delayed")
	delayed.Schedule = &ingest.Schedule{At: flowStart.Add(pinnedDelay)}
	c.send(pinned, delayed, 1)
	pinned.Close()
	for _, schema := range []string{"first", "second \xff"} {
		must(c.caller.RegisterForeignSchema(s.Ctx, c.open("typed"), schema))
	}
}

// wantClientsWhole opens a store that fillClients wrote, and checks all of it. It changes the store.
func wantClientsWhole(t *testing.T, dir string) {
	t.Helper()
	testkit.WantList(t, "features", labelOf(t, dir).Features, format.Schedules, format.Tokens)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Minute) // to be past the time at which it was written
		s := openSmall(t, dir, nil)
		testkit.Check(t, s.Verify(s.Ctx))
		must(s.Reap(s.Ctx)) // which would forget a sender that had lost its time
		checkTenants(s)
		checkTokens(s)
		var clients []client
		for _, round := range rounds {
			c := admit(s, round, secretOf(s, round))
			defer c.caller.Leave()
			c.checkCalls()
			c.checkNumbers()
			c.checkEpoch()
			testkit.WantEqual(t, round+" schemas", must(c.caller.Schemas(s.Ctx, c.topic("typed"))).Foreign, []string{"first", "second \xff"})
			testkit.WantList(t, round+" pinned messages before their time", c.placed("pinned"))
			clients = append(clients, c)
		}
		time.Sleep(time.Until(flowStart.Add(pinnedDelay)))
		synctest.Wait()
		for _, c := range clients {
			must(s.MustTopic(c.topic("pinned")).Publish(s.Ctx, brock.Message{Key: clientsKey, Payload: []byte("by its key")}))
			testkit.WantList(t, c.round+" pinned messages", slices.Sorted(slices.Values(c.placed("pinned"))), "by its key in 3", "delayed in 2")
		}
	})
}

func checkTenants(s *testkit.Store) {
	tenants, _, err := gatewayOf(s.Log).Namespaces(s.Ctx)
	testkit.Check(s.TB, err)
	testkit.WantList(s.TB, "tenants", tenants, "declared-early", "declared-late", "public")
	testkit.WantList(s.TB, "namespaces with a config", slices.Sorted(maps.Keys(s.Namespaces())), "public/early", "public/late")
}

func checkTokens(s *testkit.Store) {
	var got, want []access.Token
	for _, status := range must(gatewayOf(s.Log).Tokens(s.Ctx)) {
		got = append(got, *status.Token)
	}
	for _, round := range rounds {
		want = append(want, access.Token{
			Name: round, Hash: access.HashOf(secretOf(s, round)), Created: flowStart, Expires: flowStart.Add(tokenLife),
			Publish: []string{"public/" + round + "/*"}, Consume: []string{"public/" + round + "/calls"},
		})
		testkit.WantError(s.TB, testkit.ErrorOf(gatewayOf(s.Log).Admit(proxy.Peer{}, secretOf(s, "revoked-"+round))), fault.ErrUnauthorized)
	}
	testkit.WantList(s.TB, "tokens", got, want...)
}

func (c client) checkCalls() {
	confirmed, unconfirmed, fresh := c.call(1, 0), c.call(2, 1), c.call(3, 1)
	testkit.WantList(c.TB, c.round+" calls that are repeats", []bool{confirmed.Repeat, unconfirmed.Repeat, fresh.Repeat}, true, true, false)
	testkit.WantList(c.TB, c.round+" IDs of the call that is not confirmed", must(record.DecodeIDs(unconfirmed.IDs, 1)), record.ID{Seq: 2})
	testkit.WantList(c.TB, c.round+" calls", c.placed("calls"), "1 in 0", "2 in 0", "3 in 0")
}

func (c client) checkNumbers() {
	p := must(c.produce("numbered", ingest.Claim{}))
	defer p.Close()
	testkit.WantEqual(c.TB, c.round+" highest number", p.HighestNumber(), 5)
	c.sendNumbers(p, 1, 2, 3, 5, 6)
	testkit.WantList(c.TB, c.round+" numbers", c.placed("numbered"), "1 in 2", "2 in 2", "5 in 2", "3 in 2", "6 in 2")
}

func (c client) checkEpoch() {
	testkit.WantError(c.TB, testkit.ErrorOf(c.produce("exclusive", ingest.Claim{Exclusive: true, Epoch: 1})), ingest.ErrSuperseded)
	p := must(c.produce("exclusive", ingest.Claim{Exclusive: true, Epoch: 2}))
	defer p.Close()
	testkit.WantEqual(c.TB, c.round+" the epoch that still holds", p.Epoch(), 2)
}

func TestWhatClientsStoredOpensAndSalvagesWhole(t *testing.T) {
	t.Parallel()
	clientsFixture.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		dir, salvaged := files.Write(t), t.TempDir()
		testkit.WantEqual(t, "the report", must(brock.Salvage(t.Context(), dir, salvaged)), brock.SalvageReport{})
		wantClientsWhole(t, salvaged)
		wantClientsWhole(t, dir)
	})
}

func TestWhatClientsStoredRestoresWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Check(t, brock.Restore(t.Context(), clientsFixture.backup(), dir))
	wantClientsWhole(t, dir)
}

func TestTheKilledClientsFixtureHasOneRoundInItsSnapshotAndOneInItsJournal(t *testing.T) {
	testkit.SkipIfShort(t, "unpacks 90 MB that Badger had reserved")
	t.Parallel()
	wreck := must(store.Scavenge(t.Context(), filepath.Join(clientsFixture.store("killed").Write(t), "badger"), nil, func(int64) {}))
	stored := state.New()
	must(wreck.Load(wreck.Checkpoints()[0], func(piece state.Piece) error {
		if !piece.Snapshot {
			return nil
		}
		return stored.Load(piece)
	}))
	testkit.WantList(t, "tenants", slices.Sorted(maps.Keys(stored.Tenants)), "declared-early", "withdrawn-late")
	testkit.WantList(t, "the schemas that end the first round", stored.Topics["public/early/typed"].ForeignSchemas, "first", "second \xff")

	checkpointed := state.New()
	must(wreck.Load(wreck.Checkpoints()[0], checkpointed.Load))
	testkit.WantEqual(t, "a checkpoint has the start of the second round", checkpointed.Tenants["declared-late"], false)
}
