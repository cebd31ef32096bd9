package brock_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/brock/brock"
)

func recordSchema(fields ...string) string {
	return `{"type":"record","name":"S","fields":[` + strings.Join(fields, ",") + `]}`
}

var (
	fieldOne = `{"name":"f1","type":"string"}`
	schemaS  = map[string]string{
		"S1": recordSchema(fieldOne),
		"S2": recordSchema(fieldOne, `{"name":"f2","type":"int","default":7}`),
		"S3": recordSchema(fieldOne, `{"name":"f2","type":"int"}`),
		"S4": recordSchema(`{"name":"renamed","aliases":["f1"],"type":"string"}`),
		"S5": recordSchema(`{"name":"f1","type":["null","string"]}`),
	}
	payloadS1, payloadS2 = []byte("\x02a"), []byte("\x02a\x06")
)

func TestCompatibilityStrategies(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true})
	for strategy, c := range map[brock.Compatibility]struct{ accepted, refused string }{
		brock.Backward:           {"S1>S2 S1>S4 S1>S5 S1>S2>S3", "S1>S3 S5>S1"},
		brock.Forward:            {"S1>S2 S1>S3 S3>S2>S1", "S1>S5"},
		brock.Full:               {"S1>S2 S1>S2>S3", "S1>S3 S3>S1"},
		brock.BackwardTransitive: {"S3>S2>S1", "S1>S2>S3"},
		brock.ForwardTransitive:  {"S1>S2>S3", "S3>S2>S1"},
		brock.FullTransitive:     {"S1>S2", "S1>S2>S3"},
		brock.AlwaysCompatible:   {"S5>S1>S3>S4", ""},
	} {
		for i, chain := range strings.Fields(c.accepted + " " + c.refused) {
			topic := must(s.ConfigureTopic(s.ctx, fmt.Sprintf("t%d-%d", strategy, i), brock.TopicConfig{Compatibility: strategy}))
			steps := strings.Split(chain, ">")
			for n, step := range steps {
				version, err := topic.RegisterSchema(s.ctx, schemaS[step])
				if n == len(steps)-1 && i >= len(strings.Fields(c.accepted)) {
					wantError(t, err, brock.ErrSchema, topic.Name(), "field f")
					wantEqual(t, "versions after a refusal", len(must(topic.Schemas(s.ctx))), n)
				} else if err != nil || version != n+1 {
					t.Errorf("strategy %d, %s: %s got version %d, %v", strategy, chain, step, version, err)
				}
			}
		}
	}
	wantError(t, errorOf(s.ConfigureTopic(s.ctx, "t", brock.TopicConfig{Compatibility: 7})), brock.ErrInvalid, "Compatibility")
}

func TestASchemaKeepsItsVersionHoweverItIsSpaced(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	must(s.topic("t").RegisterSchema(s.ctx, schemaS["S1"]))
	must(s.topic("t").RegisterSchema(s.ctx, schemaS["S2"]))
	s.reopen()
	wantEqual(t, "version", must(s.topic("t").RegisterSchema(s.ctx, strings.ReplaceAll(schemaS["S1"], ",", " ,\r\n\t"))), 1)
	wantList(t, "schemas", must(s.topic("t").Schemas(s.ctx)), schemaS["S1"], schemaS["S2"])
	for cause, text := range map[string]string{"not JSON": "", "1 MiB": strings.Repeat(" ", 1<<20) + `"int"`, "not defined": `"integer"`} {
		wantError(t, errorOf(s.topic("t").RegisterSchema(s.ctx, text)), brock.ErrSchema, cause)
	}
}

func TestPayloadsMustFitTheirVersion(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.topic("t")
	s.publish("t", "from before any schema")
	must(topic.Publish(s.ctx, brock.Message{Payload: payloadS1, Schema: schemaS["S1"]}, brock.Message{Payload: payloadS1}))
	for cause, bad := range map[string]brock.Message{
		"left over": {Payload: payloadS2, Schema: schemaS["S1"]},
		"field f2":  {Payload: payloadS1},
		"field f1":  {Key: "k", Payload: []byte{}},
	} {
		_, err := topic.Publish(s.ctx, brock.Message{Payload: payloadS2, Schema: schemaS["S2"]}, bad)
		wantError(t, err, brock.ErrSchema, "message 1", cause)
	}
	wantList(t, "schemas after refused publishes", must(topic.Schemas(s.ctx)), schemaS["S1"])
	must(topic.Publish(s.ctx, brock.Message{Payload: payloadS2, Schema: schemaS["S2"]}, brock.Message{Key: "tombstone"}))

	s.reopen()
	var versions []int
	for _, r := range s.recordsOf("t") {
		versions = append(versions, r.SchemaVersion)
		wantEqual(t, "schema", r.Schema, schemaS[fmt.Sprint("S", r.SchemaVersion)])
	}
	wantList(t, "versions", versions, 0, 1, 1, 2, 2)
}

func TestConcurrentFirstUsesGetOneVersionEach(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.topic("t")
	schemaOf := func(i int) string {
		return recordSchema(fmt.Sprintf(`{"name":"f%d","type":"string","default":""}`, i%8))
	}
	var publishers sync.WaitGroup
	for i := range 32 {
		publishers.Go(func() {
			must(topic.Publish(s.ctx, brock.Message{Key: schemaOf(i), Payload: payloadS1, Schema: schemaOf(i)}))
		})
	}
	publishers.Wait()
	wantEqual(t, "versions", len(must(topic.Schemas(s.ctx))), 8)
	for _, r := range s.recordsOf("t") {
		wantEqual(t, "schema", r.Schema, r.Key)
	}
}

func TestDeadLettersAndRedrivesKeepTheirSchema(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		must(s.topic("orders-billing-DLQ").RegisterSchema(s.ctx, `"int"`))
		sub, orders := s.subscribe(billingConfig(brock.Exclusive)), s.topic("orders")
		s.publish("orders", "plain")
		must(orders.Publish(s.ctx, brock.Message{Payload: payloadS1, Schema: schemaS["S1"]}))
		s.rejectReady(sub)
		letters := s.wantLetters("billing", "plain", string(payloadS1))
		wantList(t, "letters", []string{letters[0].Schema, letters[1].Schema}, "", schemaS["S1"])
		must(orders.RedriveAll(s.ctx, "billing"))
		ds := s.takeReady(sub, 2)
		wantList(t, "redriven", []int{ds[0].SchemaVersion, ds[1].SchemaVersion}, 0, 1)
	})
}

func TestEmitsAreCheckedAgainstTheSchemaThatTheyCommitUnder(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		out := must(s.ConfigureTopic(s.ctx, "out", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}}))
		s.publish("out", "fills it")
		s.publish("orders", "not Avro", string(payloadS1))
		r := s.startRun(s.subscribe(billingConfig(brock.Exclusive)), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("out", d.Message)
			return nil
		})
		must(out.RegisterSchema(s.ctx, schemaS["S1"])) // while the first emit waits for room
		sub := s.subscribe(brock.SubscriptionConfig{Topic: "out", Name: "next"})
		wantEqual(t, "version", must(sub.Receive(s.ctx)).SchemaVersion, 1)
		check(t, r.stop())
		wantEqual(t, "cause names the schema", strings.Contains(s.wantLetters("billing", "not Avro")[0].Cause, "version 1"), true)
	})
}

// Batches of 100 ten-field records go in turn to a topic with a schema and to one without.
func BenchmarkValidation(b *testing.B) {
	var fields []string
	var payload []byte
	for i, field := range [][2]string{
		{`"string"`, "\x10A-104200"}, {`"long"`, "\x80\xd0\xac\xf3\x0e"}, {`"int"`, "\x54"}, {`"double"`, "\x00\x00\x00\x00\x00\x00\xf8\x3f"},
		{`"boolean"`, "\x01"}, {`["null","string"]`, "\x02\x0egift 42"}, {`"bytes"`, "\x80\x02" + strings.Repeat("b", 128)},
		{`"string"`, "\x78" + strings.Repeat("s", 60)}, {`{"type":"array","items":"string"}`, "\x04\x06new\x08rush\x00"},
		{`{"type":"map","values":"long"}`, "\x04\x06tax\x20\x06net\x7e\x00"},
	} {
		fields, payload = append(fields, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, field[0])), append(payload, field[1]...)
	}
	s, batch := openStore(b, manualUpkeep), make([]brock.Message, 100)
	for i := range batch {
		batch[i].Payload = payload
	}
	check(b, s.ConfigureNamespace(s.ctx, "default", brock.TopicConfig{Retention: brock.Retention{OrphanCap: brock.Unlimited}}))
	plain, checked := s.topic("plain"), s.topic("checked")
	must(checked.RegisterSchema(s.ctx, recordSchema(fields...)))
	// A fixed order would let the checkpoints, which come at fixed intervals, keep falling on one side.
	topics, random := [2]*brock.Topic{plain, checked}, rand.New(rand.NewPCG(1, 2))
	var seconds [2]float64
	for b.Loop() {
		first := random.IntN(2)
		for _, i := range [2]int{first, 1 - first} {
			seconds[i] += timed(func() { must(topics[i].Publish(s.ctx, batch...)) })
		}
	}
	b.ReportMetric(100*(seconds[1]/seconds[0]-1), "%-added")
}
