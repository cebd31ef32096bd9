package avro_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

// These types are exported because an embedded field takes its type's name.
type (
	Balance struct{ big.Int }
	Peer    struct{ netip.Addr }
	Decimal struct{ units, exponent int64 } //nolint:unused // only its shape matters
	Price   struct {
		Decimal
		Currency string
	}
	Stamp time.Time
	Money big.Rat
	Visit struct {
		Stamp
		Page string
	}
	Host struct {
		netip.Addr
		Name string
	}
	Parcel struct {
		Weight
		To string
	}
	Event struct {
		time.Time
		Name  string
		cache int
	}
)

// Weight is partly private, and has a marshaler.
type Weight struct {
	Unit   string
	amount int
}

func (w Weight) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d %s", w.amount, w.Unit), nil
}

func (w *Weight) UnmarshalText(text []byte) error {
	_, err := fmt.Sscan(string(text), &w.amount, &w.Unit)
	return err
}

// deadline overrides the marshaler of the time that it embeds.
type deadline struct {
	time.Time
	graceDays int
}

func (d deadline) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%d %d", d.Unix(), d.graceDays), nil
}

func (d *deadline) UnmarshalText(text []byte) error {
	var seconds int64
	_, err := fmt.Sscan(string(text), &seconds, &d.graceDays)
	d.Time = time.Unix(seconds, 0).UTC()
	return err
}

// listener overrides the marshaler of the address that it embeds, and yet writes the zero value as that does.
type listener struct {
	netip.Addr
	Name string
	port uint16
}

func (l listener) MarshalText() ([]byte, error) {
	return netip.AddrPortFrom(l.Addr, l.port).MarshalText()
}

func (l *listener) UnmarshalText(text []byte) error {
	var both netip.AddrPort
	err := both.UnmarshalText(text)
	l.Addr, l.port = both.Addr(), both.Port()
	return err
}

// basket has a marshaler that leaves out an exported field, and fills another.
type basket struct {
	Items []string
	Owner *string
	code  string
}

func (b *basket) MarshalText() ([]byte, error) { return []byte(b.code), nil }

func (b *basket) UnmarshalText(text []byte) error {
	*b = basket{Owner: new("nobody"), code: string(text)}
	return nil
}

// token has a binary marshaler with pointer receivers, which shares the bytes both ways.
type token struct{ raw []byte }

func (k *token) MarshalBinary() ([]byte, error)    { return k.raw, nil }
func (k *token) UnmarshalBinary(data []byte) error { k.raw = data; return nil }

// word fails or panics on request, and ignores case.
type word struct{ text string }

func (w word) MarshalText() ([]byte, error) { return []byte(strings.ToLower(w.text)), w.trouble() }

func (w *word) UnmarshalText(text []byte) error {
	w.text = strings.ToLower(string(text))
	return w.trouble()
}

func (w word) trouble() error {
	switch w.text {
	case "fail":
		return errors.New("no such word")
	case "panic":
		panic("lost for words")
	}
	return nil
}

type writeOnly struct {
	Unit   string
	amount int
}

func (w writeOnly) MarshalText() ([]byte, error) { return fmt.Append(nil, w.amount), nil }

type byValue struct{ text string }

func (b byValue) MarshalText() ([]byte, error) { return []byte(b.text), nil }
func (byValue) UnmarshalText([]byte) error     { return nil }

// labelled overrides the marshaler of the time that it embeds, and not the unmarshaler.
type labelled struct {
	time.Time
	label string
}

func (l labelled) MarshalText() ([]byte, error) { return []byte("at " + l.label), nil }

// point has a marshaler that it does not need, because its private fields hold nothing to store.
type point struct {
	X, Y    int32
	_       sync.Mutex
	mu      *sync.RWMutex
	onMove  func()
	printed string `avro:"-"`
}

func (p *point) MarshalText() ([]byte, error) { return []byte(p.printed), nil }

// set has no Avro type but its text, and holds a record that is also used beside it.
type set struct {
	By      audit
	Members map[int]bool
}

func (s set) MarshalText() ([]byte, error)     { return []byte(s.By.By), nil }
func (s *set) UnmarshalText(text []byte) error { s.By.By = string(text); return nil }

var (
	noon    = time.Date(2024, 3, 5, 12, 0, 0, 0, time.UTC)
	address = netip.MustParseAddr("192.0.2.7")
)

func row(fieldType string) string {
	return `{"type":"record","name":"Row","fields":[{"name":"V","type":` + fieldType + `}]}`
}

// wantStoredAs checks that a value in a field comes back, and what any other reader sees of it.
func wantStoredAs[V any](t *testing.T, fieldType string, v V, json string) {
	t.Helper()
	c, err := avro.NewCodec[holder[V]]()
	if fieldType != derived {
		c, err = avro.ParseCodec[holder[V]](row(fieldType))
	}
	if err != nil {
		t.Errorf("%T: %v", v, err)
		return
	}
	wantRoundTrip(t, c, holder[V]{v})
	got := valueOf(valueOf(avro.ParseSchema(c.Schema())).ToJSON(valueOf(messageOf(c, holder[V]{v}))))
	if want := `{"V":` + json + `}`; string(got) != want {
		t.Errorf("%T is stored as %s, want %s", v, got, want)
	}
}

const derived = ""

func TestPrivateFieldsAreStoredThroughMarshalers(t *testing.T) {
	t.Parallel()
	wantStoredAs(t, derived, Balance{*big.NewInt(42)}, `{"Int":"42"}`)
	wantStoredAs(t, derived, Peer{address}, `{"Addr":"192.0.2.7"}`)
	wantStoredAs(t, derived, Host{address, "lamp"}, `{"Addr":"192.0.2.7","Name":"lamp"}`)
	wantStoredAs(t, derived, Visit{Stamp(noon), "/a"}, `{"Stamp":"2024-03-05T12:00:00Z","Page":"/a"}`)
	wantStoredAs(t, derived, Weight{"kg", 75}, `{"marshaled":"75 kg","Unit":"kg"}`)
	wantStoredAs(t, derived, Parcel{Weight{"kg", 75}, "Bree"}, `{"Weight":"75 kg","Unit":"kg","To":"Bree"}`)
	wantStoredAs(t, derived, deadline{noon, 3}, `{"marshaled":"1709640000 3","Time":"2024-03-05T12:00:00Z"}`)
	wantStoredAs(t, derived, listener{address, "web", 80}, `{"marshaled":"192.0.2.7:80","Name":"web"}`)
	wantStoredAs(t, derived, basket{Items: []string{"tea"}, code: "b7"}, `{"marshaled":"b7","Items":["tea"],"Owner":null}`)
	wantStoredAs(t, derived, struct{ *big.Int }{big.NewInt(42)}, `{"Int":"42"}`)
	wantStoredAs(t, derived, struct{ *big.Int }{}, `{"Int":null}`)
	wantRoundTrip(t, valueOf(avro.NewCodec[Weight]()), Weight{"kg", 75})
	wantRoundTrip(t, valueOf(avro.NewCodec[Host]()), Host{address, "lamp"})
}

func TestOpaqueTypesAreDerivedThroughMarshalers(t *testing.T) {
	t.Parallel()
	wantStoredAs(t, derived, address, `"192.0.2.7"`)
	wantStoredAs(t, derived, &address, `"192.0.2.7"`)
	wantStoredAs(t, derived, (*netip.Addr)(nil), `null`)
	wantStoredAs(t, derived, []netip.Addr{address, {}}, `["192.0.2.7",""]`)
	wantStoredAs(t, derived, map[netip.Addr]big.Int{address: *big.NewInt(-7)}, `{"192.0.2.7":"-7"}`)
	wantStoredAs(t, derived, map[slog.Level]Stamp{slog.LevelWarn: Stamp(noon)}, `{"WARN":"2024-03-05T12:00:00Z"}`)
	wantStoredAs(t, derived, token{[]byte{0xff}}, `"/w=="`)
	wantStoredAs(t, derived, *valueOf(url.Parse("s://a@b")), `"czovL2FAYg=="`)
	wantStoredAs(t, derived, pair[set, audit]{First: set{By: audit{By: "ann"}}}, `{"First":"ann","Second":{"By":"","Name":""}}`)
}

func TestSchemasBindToMarshalers(t *testing.T) {
	t.Parallel()
	wantStoredAs(t, `{"type":"long","logicalType":"timestamp-millis"}`, Stamp(noon), `"2024-03-05T12:00:00Z"`)
	wantStoredAs(t, `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, Money(*big.NewRat(5, 4)), `1.25`)
	wantStoredAs(t, `"string"`, address, `"192.0.2.7"`)
	wantStoredAs(t, `"string"`, Peer{address}, `"192.0.2.7"`)
	wantStoredAs(t, `"string"`, slog.LevelWarn, `"WARN"`)
	wantStoredAs(t, `"string"`, Weight{"kg", 75}, `"75 kg"`)
	wantStoredAs(t, `"string"`, deadline{noon, 3}, `"1709640000 3"`)
	wantStoredAs(t, `"string"`, noon, `"2024-03-05T12:00:00Z"`)
	wantStoredAs(t, `["null","string"]`, net.ParseIP("192.0.2.7"), `"192.0.2.7"`)
	wantStoredAs(t, `{"type":"enum","name":"L","symbols":["INFO","WARN"]}`, slog.LevelWarn, `"WARN"`)
	wantStoredAs(t, `"bytes"`, address, `"wAACBw=="`)
	wantStoredAs(t, `{"type":"fixed","name":"F","size":4}`, address, `"wAACBw=="`)
	wantStoredAs(t, `{"type":"record","name":"P","fields":[{"name":"to","type":"string"},{"name":"weight","type":"string"}]}`,
		Parcel{Weight{"kg", 75}, "Bree"}, `{"to":"Bree","weight":"75 kg"}`)
	type either struct {
		Long   *int
		String *netip.Addr
	}
	wantStoredAs(t, `["long","string"]`, either{String: &address}, `"192.0.2.7"`)

	// The exported fields win, wherever the record has them.
	wantRoundTrip(t, valueOf(avro.ParseCodec[basket](`{"type":"record","name":"B","fields":[
		{"name":"Items","type":{"type":"array","items":"string"}},{"name":"marshaled","type":"string"},{"name":"Owner","type":["null","string"]}]}`)),
		basket{Items: []string{"tea"}, code: "b7"})
}

func TestTypesThatWouldLoseTheirValueAreRefused(t *testing.T) {
	t.Parallel()
	type stamp time.Time
	type cents int64
	type endpoint struct {
		netip.Addr
		port int //nolint:unused // only its shape matters
	}
	const unitOnly = `{"type":"record","name":"Weight","fields":[{"name":"Unit","type":"string"}]}`
	for text, err := range map[string]error{
		"field V.Decimal: the embedded avro_test.Decimal has no exported fields": errorOf(avro.NewCodec[holder[Price]]()),
		"field V[]: avro_test.Decimal has no exported fields":                    errorOf(avro.NewCodec[holder[[]*Decimal]]()),
		"field Decimal: avro_test.Decimal has no exported fields":                errorOf(avro.NewCodec[struct{ *Decimal }]()),
		"field V: struct { avro_test.cents } has no exported fields":             errorOf(avro.NewCodec[holder[struct{ cents }]]()),
		"field stamp: the embedded avro_test.stamp is unexported":                errorOf(avro.NewCodec[struct{ stamp }]()),
		"field token: the embedded avro_test.token is unexported":                errorOf(avro.NewCodec[struct{ token }]()),
		"field V: avro_test.writeOnly has MarshalText but no UnmarshalText":      errorOf(avro.NewCodec[holder[writeOnly]]()),
		"field V: UnmarshalText of avro_test.byValue cannot fill":                errorOf(avro.NewCodec[holder[byValue]]()),
		"field V: UnmarshalText of avro_test.labelled, which may be":             errorOf(avro.NewCodec[holder[labelled]]()),
		"the embedded Addr, which would leave out its field port":                errorOf(avro.NewCodec[holder[endpoint]]()),
		"writeOnly has MarshalText but no UnmarshalText, so":                     errorOf(avro.NewCodec[holder[map[writeOnly]int]]()),
		"field V: avro_test.Host gets MarshalText from the embedded Addr":        errorOf(avro.ParseCodec[holder[Host]](row(`"string"`))),
		"field V: avro_test.Event gets MarshalBinary from the embedded Time":     errorOf(avro.ParseCodec[holder[Event]](row(`"bytes"`))),
		"UnmarshalText of struct { *big.Int } cannot fill":                       errorOf(avro.ParseCodec[struct{ *big.Int }](`"string"`)),
		"field V: record Weight has no place for the private field amount":       errorOf(avro.ParseCodec[holder[Weight]](row(unitOnly))),
		"no place for Addr of avro_test.Peer":                                    errorOf(avro.ParseCodec[Peer](`{"type":"record","name":"P","fields":[]}`)),
		"token does not fit bytes (big-decimal)":                                 errorOf(avro.ParseCodec[token](bigDecimal)),
		"field V: a big.Float reads its text back":                               errorOf(avro.NewCodec[holder[*big.Float]]()),
		"field V.Float: a big.Float reads its text back":                         errorOf(avro.NewCodec[holder[struct{ big.Float }]]()),
		"a big.Float reads its text back":                                        errorOf(avro.ParseCodec[big.Float](`"string"`)),
		"Weight does not fit bytes":                                              errorOf(avro.ParseCodec[Weight](`"bytes"`)),
	} {
		wantSchemaError(t, err, text)
	}
}

func TestMarshalersThatFailNameTheField(t *testing.T) {
	t.Parallel()
	const counts = `{"type":"map","values":"int"}`
	text := row(`"string"`)
	for want, err := range map[string]error{
		"field V: MarshalText of avro_test.word: no such word":   errorOf(across[holder[string]](text, holder[word]{word{"fail"}})),
		"field V: UnmarshalText of avro_test.word: no such word": errorOf(across[holder[word]](text, holder[string]{"fail"})),
		"field V: MarshalText of avro_test.word panicked: lost":  errorOf(across[holder[string]](text, holder[word]{word{"panic"}})),
		"field V: UnmarshalText of avro_test.word panicked":      errorOf(across[holder[word]](text, holder[string]{"panic"})),
		"field V.marshaled: a string is not UTF-8":               errorOf(messageOf(valueOf(avro.NewCodec[holder[Weight]]()), holder[Weight]{Weight{Unit: "\xff"}})),
		"have the same text":              errorOf(across[map[string]int](counts, map[word]int{{"a"}: 1, {"A"}: 2})),
		"read as the same avro_test.word": errorOf(across[map[word]int](counts, map[string]int{"a": 1, "A": 2})),
		`has no symbol "DEBUG"`:           errorOf(across[string](`{"type":"enum","name":"L","symbols":["INFO"]}`, slog.LevelDebug)),
		"takes 16 bytes, not 4":           errorOf(across[[]byte](`{"type":"fixed","name":"F","size":16}`, address)),
	} {
		wantSchemaError(t, err, want)
	}
}

// circular has a marshaler that is written with its own codec.
type circular struct {
	Name  string
	cache int
}

func (c circular) MarshalBinary() ([]byte, error) {
	m, err := messageOf(valueOf(avro.NewCodec[circular]()), c)
	return m.Payload, err
}

func (*circular) UnmarshalBinary([]byte) error { return nil }

func TestAMarshalerThatUsesItsOwnCodecIsAnError(t *testing.T) {
	t.Parallel()
	// The second round starts with the pooled scratches that the first has left.
	for range 2 {
		wantSchemaError(t, errorOf(circular{cache: 1}.MarshalBinary()), "field marshaled: the marshaler and the codec call each other")
	}
}

func TestAnUnmarshalerMayKeepItsBytes(t *testing.T) {
	t.Parallel()
	c := valueOf(avro.NewCodec[holder[token]]())
	m := valueOf(messageOf(c, holder[token]{token{[]byte("key")}}))
	got := valueOf(c.Decode(m))
	clear(m.Payload)
	if string(got.V.raw) != "key" {
		t.Errorf("got %q", got.V.raw)
	}
}

func TestMarshaledDefaults(t *testing.T) {
	t.Parallel()
	type defaults struct {
		_     struct{}    `avro:"R"`
		Addr  netip.Addr  `avro:",default=192.0.2.7"`
		Maybe *netip.Addr `avro:",default=192.0.2.7"`
		Token token       `avro:",default=key"`
		Stamp `avro:",default=2024-03-05T12:00:00Z"`
	}
	got := valueOf(valueOf(avro.NewCodec[defaults]()).Decode(brock.Message{Schema: `{"type":"record","name":"R","fields":[]}`}))
	if got.Addr != address || *got.Maybe != address || string(got.Token.raw) != "key" || got.Stamp != Stamp(noon) {
		t.Errorf("got %+v", got)
	}
	wantSchemaError(t, errorOf(avro.NewCodec[struct {
		Addr netip.Addr `avro:",default=home"`
	}]()), `field Addr: its default "home": UnmarshalText`)
}

// The schemas in the next two tests are as the first release derived them.

func TestTypesThatNeedNoMarshalerKeepTheirSchema(t *testing.T) {
	t.Parallel()
	type guarded struct {
		sync.Mutex
		N     int32
		cache map[string]int
	}
	type memo struct {
		mu   sync.Mutex
		seen map[string]bool
	}
	type kept struct {
		memo
		Level   slog.Level
		IP      net.IP
		Guarded guarded
		Event   Event
		Point   point
		Price   struct {
			Decimal  `avro:"-"`
			Currency string
		}
	}
	const want = `{"type":"record","name":"kept","fields":[{"name":"Level","type":"long"},{"name":"IP","type":"bytes"},` +
		`{"name":"Guarded","type":{"type":"record","name":"guarded","fields":[{"name":"N","type":"int"}]}},` +
		`{"name":"Event","type":{"type":"record","name":"Event","fields":[{"name":"Time","type":{"type":"long","logicalType":"timestamp-micros"}},{"name":"Name","type":"string"}]}},` +
		`{"name":"Point","type":{"type":"record","name":"point","fields":[{"name":"X","type":"int"},{"name":"Y","type":"int"}]}},` +
		`{"name":"Price","type":{"type":"record","name":"kept_Price","fields":[{"name":"Currency","type":"string"}]}}]}`
	c := valueOf(avro.NewCodec[kept]())
	if got := c.Schema(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	busy := &kept{
		memo:    memo{mu: sync.Mutex{}, seen: map[string]bool{"a": true}},
		Guarded: guarded{cache: map[string]int{"a": 1}},
		Event:   Event{cache: 1},
		Point:   point{mu: new(sync.RWMutex), onMove: func() {}, printed: "0,0"},
	}
	got, idle := valueOf(c.Encode(avro.Message[kept]{Value: busy})), valueOf(c.Encode(avro.Message[kept]{Value: &kept{}}))
	if string(got.Payload) != string(idle.Payload) {
		t.Errorf("private fields changed the payload from %x to %x", idle.Payload, got.Payload)
	}
}

func TestATopicThatLeftPrivateFieldsOutGoesOn(t *testing.T) {
	t.Parallel()
	type mixed struct {
		Balance Balance
		Visit   Visit
		Weight  Weight
		Parcel  Parcel
	}
	old := valueOf(avro.ParseSchema(`{"type":"record","name":"mixed","fields":[` +
		`{"name":"Balance","type":{"type":"record","name":"Balance","fields":[]}},` +
		`{"name":"Visit","type":{"type":"record","name":"Visit","fields":[{"name":"Page","type":"string"}]}},` +
		`{"name":"Weight","type":{"type":"record","name":"Weight","fields":[{"name":"Unit","type":"string"}]}},` +
		`{"name":"Parcel","type":{"type":"record","name":"Parcel","fields":[{"name":"Unit","type":"string"},{"name":"To","type":"string"}]}}]}`))
	const json = `{"Balance":{},"Visit":{"Page":"/a"},"Weight":{"Unit":"kg"},"Parcel":{"Unit":"g","To":"Bree"}}`
	_, topic := openTopic(t)
	valueOf(topic.Publish(t.Context(), brock.Message{Schema: old.String(), Payload: valueOf(old.FromJSON([]byte(json)))}))

	c := valueOf(avro.NewCodec[mixed]())
	whole := mixed{Balance{*big.NewInt(42)}, Visit{Stamp(noon), "/a"}, Weight{"kg", 75}, Parcel{Weight{"g", 9}, "Bree"}}
	valueOf(c.Publisher(topic).Publish(t.Context(), avro.Message[mixed]{Value: &whole}))

	partial := mixed{Visit: Visit{Page: "/a"}, Weight: Weight{Unit: "kg"}, Parcel: Parcel{Weight{Unit: "g"}, "Bree"}}
	records := valueOf(topic.Peek(t.Context(), 2))
	for i, want := range []mixed{partial, whole} {
		if got := valueOf(c.Decode(records[i].Message)); !reflect.DeepEqual(*got, want) {
			t.Errorf("message %d is %+v, want %+v", i+1, *got, want)
		}
		if got := valueOf(old.ToJSON(records[i].Message)); string(got) != json {
			t.Errorf("an old reader sees message %d as %s", i+1, got)
		}
	}
}
