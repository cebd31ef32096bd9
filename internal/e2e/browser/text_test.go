package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

func TestMarkupStaysText(t *testing.T) {
	t.Parallel()
	markup := func(place string) string {
		return fmt.Sprintf(`<script>window.ran='%[1]s'</script><img src=%[1]s onerror="window.ran='%[1]s'">`, place)
	}
	s := newService(t, false)
	s.deadLetter(markup("cause"), brock.Message{
		Key: markup("key"), Payload: []byte(markup("payload")), ContentType: markup("type"),
		Properties: map[string]string{markup("name"): markup("value"), "file": "a\u202egpj.exe\x1b[0m"},
	})
	b := newTab(t, s)
	b.open(orders)
	b.see("#subscriptions", markup("cause"))
	b.see("#messages summary", markup("payload"))
	seeAllOf := func(list string) {
		b.click(list + " summary")
		for _, place := range []string{"key", "payload", "type", "name", "value"} {
			b.see(list+" .record", markup(place))
		}
		b.see(list+" .record", "aU+202Egpj.exeU+001B[0m")
		b.expect(`!/[\u202e\x1b]/.test(document.body.textContent)`)
	}
	seeAllOf("#messages")
	b.goTo("#")
	b.see("#attention", markup("cause"))
	b.goTo(billing)
	b.see("#causes", markup("cause"))
	b.see("#letters summary", markup("cause"))
	seeAllOf("#letters")
	b.see("#letters .record", markup("cause"))
	b.expect(`window.ran === undefined && !document.querySelector('main script, main img')`)
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	type Order struct {
		ID   int64  `avro:"id"`
		Item string `avro:"item"`
	}
	s := newService(t, false)
	codec, err := avro.NewCodec[Order]()
	check(t, err)
	_, err = codec.Publisher(s.topic("orders")).Publish(t.Context(), avro.Message[Order]{Key: "A-1", Value: &Order{9007199254740993, "tea, {green}"}})
	check(t, err)
	s.publish("mixed",
		brock.Message{Payload: []byte(`{"n":[12345678901234567890,1.10],"none":{},"q":"a\"b"}`)},
		brock.Message{Payload: []byte{0xff, 0xfe, 0}},
		brock.Message{Key: "gone"},
		brock.Message{Payload: []byte{}},
		brock.Message{Payload: slices.Repeat([]byte("long "), 10_000)})

	b := newTab(t, s)
	b.open(orders)
	b.click("#messages summary")
	b.see(".payload", "{\n  \"id\": 9007199254740993,\n  \"item\": \"tea, {green}\"\n}")
	b.see(".fields", "Avro, version 1")

	b.click(`nav a[href="#public/default/mixed"]`)
	b.count("#messages li", 5)
	b.see("#messages li:nth-child(2) .badge", "empty")
	b.see("#messages li:nth-child(3) .badge", "tombstone")
	b.see("#messages li:nth-child(4)", "base64 //4A")
	b.click("#messages li:nth-child(5) summary")
	b.see(".payload", "{\n  \"n\": [\n    12345678901234567890,\n    1.10\n  ],\n  \"none\": {},\n  \"q\": \"a\\\"b\"\n}")
	b.click("#messages li:nth-child(1) summary")
	b.see("#messages li:nth-child(1)", "Cut short")
}

// shownPayload opens one message of orders, and returns its payload as the browser lays it out.
func (b *tab) shownPayload(seq int) string {
	b.t.Helper()
	b.goTo(fmt.Sprint(orders, "?from=", seq))
	b.wait(`document.querySelector('#messages [open] .id')?.textContent === '%d'`, seq)
	return b.texts("#messages .payload")[0]
}

func TestOnlyWhatIsJSONIsLaidOutAnew(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	prose := strings.Repeat("not  JSON,\tat all\n", 2000)
	broken := `{"a": [` + strings.Repeat("1, ", 10_000) + "}" // it goes wrong only after the cut
	s.publish("orders",
		brock.Message{Payload: []byte(prose), ContentType: "application/json"},
		brock.Message{Payload: []byte(broken), ContentType: "application/json"},
		brock.Message{Payload: []byte(`{"a":[` + strings.Repeat("1,", 10_000) + "1]}"), ContentType: "text/plain"})
	b := newTab(t, s)
	b.open(orders)
	for i, want := range []string{prose[:16<<10], broken[:16<<10], "{\n  \"a\": [\n    1,\n"} {
		if got := b.shownPayload(i + 1); !strings.HasPrefix(got, want) {
			t.Errorf("payload %d is shown as %.60q", i+1, got)
		}
	}
}

func TestTextIsReadable(t *testing.T) {
	t.Parallel()
	const persian = "می\u200cخواهم ۲ کتاب\u200f."
	cases := []struct{ payload, shown string }{
		{"caf\xe9 au lait, 日本 😀", `caf\xE9 au lait, 日本 😀`},
		{"cut short: \xf0\x9f\x98 and a surrogate: \xed\xa0\x80 in a long text", `cut short: \xF0 \x9F \x98 and a surrogate: \xED \xA0 \x80 in a long text`},
		{"👩\u200d👩\u200d👧 क्\u200dष", "👩\u200d👩\u200d👧 क्\u200dष"},
		{"ad\u200cmin \u200f1", "adU+200Cmin U+200F1"},
		{`{"fa":"` + persian + `"}`, "{\n  \"fa\": \"" + persian + "\"\n}"},
		{persian, persian},
	}
	s := newService(t, false)
	for _, c := range cases {
		s.publish("orders", brock.Message{Key: c.payload, Payload: []byte(c.payload)})
	}
	b := newTab(t, s)
	b.open(orders)
	for i, c := range cases {
		if got := b.shownPayload(i + 1); got != c.shown {
			t.Errorf("%+q is shown as %+q, want %+q", c.payload, got, c.shown)
		}
	}
	b.expect(`document.querySelector('#messages .key bdi').matches(':dir(rtl)') && document.querySelector('.payload bdi').matches(':dir(rtl)')`)
}
