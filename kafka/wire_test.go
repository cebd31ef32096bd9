package kafka

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock"
)

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// headers takes "name=value" pairs.
func headers(pairs ...string) (list []kgo.RecordHeader) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		list = append(list, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return list
}

func messageOf(r *kgo.Record) brock.Message {
	var decoded brock.Record
	decode(&decoded, "", r)
	return decoded.Message
}

func TestTheStoredFormat(t *testing.T) {
	for name, c := range map[string]struct {
		message brock.Message
		record  kgo.Record
	}{
		"nothing":   {},
		"empty":     {brock.Message{Payload: []byte{}}, kgo.Record{Value: []byte{}}},
		"tombstone": {brock.Message{Key: "k"}, kgo.Record{Key: []byte("k")}},
		"plain":     {brock.Message{Key: "\xff", Payload: []byte("v")}, kgo.Record{Key: []byte("\xff"), Value: []byte("v")}},
		"fields": {
			brock.Message{ContentType: "text/plain", EventTime: time.Unix(-2, 5).UTC(), Schema: `"int"`},
			kgo.Record{Headers: headers("brock-event-time=-2,5", `brock-schema="int"`, "content-type=text/plain")},
		},
		"properties": {
			brock.Message{Properties: map[string]string{"": "", "traceparent": "\xff", "brock.dlq.seq": "1", "brock-": "a", "content-type": "b", "\xff": "c"}},
			kgo.Record{Headers: headers("=", "brock-hex-62726f636b2d=a", "brock-hex-636f6e74656e742d74797065=b", "brock-hex-ff=c", "brock.dlq.seq=1", "traceparent=\xff")},
		},
	} {
		r := encode("t", []brock.Message{c.message}).records[0]
		slices.SortFunc(r.Headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
		want(t, name+", written", kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers}, c.record)
		want(t, name+", read", messageOf(&c.record), c.message)
		want(t, name+", read after a wait", messageOf(detached(&c.record)), c.message)
	}
}

func TestStoredNames(t *testing.T) {
	want(t, "topic", targetOf("public/default/orders").name, "public.default.orders")
	want(t, "group", groupOf("public/default/orders", "billing"), "public.default.orders.billing")
}

func TestForeignHeadersAreProperties(t *testing.T) {
	r := &kgo.Record{Headers: append(headers("a=1", "a=2", "brock-new=3", "brock-hex-zz=4", "brock-hex-61=5"), kgo.RecordHeader{Key: "null"})}
	want(t, "message", messageOf(r), brock.Message{Properties: map[string]string{"a": "2", "brock-new": "3", "brock-hex-zz": "4", "brock-hex-61": "5", "null": ""}})
	for _, bad := range []string{"", "noon", "1", "1,", "1,-1", "1,1000000000", "99999999999999999999,0"} {
		want(t, "event time "+bad, messageOf(&kgo.Record{Headers: headers("brock-event-time=" + bad)}), brock.Message{Properties: map[string]string{"brock-event-time": bad}})
	}
}
