package schema

import (
	"reflect"
	"strings"
	"testing"
)

func TestTwoDecimalsWithoutScaleGiveACodec(t *testing.T) {
	const decimal = `{"type":"bytes","logicalType":"decimal","precision":4}`
	wantWorkingCodec(t, parsed(t, recordOf(`{"name":"a","type":`+decimal+`}`, `{"name":"b","type":`+decimal+`}`)))
}

func TestAnEmptyRecordIsNoTombstone(t *testing.T) {
	if payload, err := parsed(t, recordOf()).Encode(object{}); err != nil || payload == nil || len(payload) > 0 {
		t.Errorf("got %#v, %v", payload, err)
	}
}

func TestDecodedBytesStandAlone(t *testing.T) {
	for typ, data := range map[string]string{`"bytes"`: "\x04ab\x04cd", twoBytes: "abcd"} {
		payload := []byte(longs(2) + data + longs(0))
		value, err := parsed(t, recordOf(`{"name":"f","type":`+arrayOf(typ)+`}`)).Decode(payload)
		if err != nil {
			t.Fatal(err)
		}
		clear(payload)
		items := value.(object)["f"].([]any)
		items[0] = append(items[0].([]byte), "xy"...)
		if want := []any{[]byte("abxy"), []byte("cd")}; !reflect.DeepEqual(items, want) {
			t.Errorf("%s: got %q, want %q", typ, items, want)
		}
	}
}

func TestEncodeRefusesWhatDecodeWould(t *testing.T) {
	for text, value := range map[string]any{
		`"string"`:       "\xff",
		`[]`:             nil,
		arrayOf(`"int"`): []any{strings.Repeat("x", 10_000)},
	} {
		if payload, err := parsed(t, text).Encode(value); err == nil || payload != nil || len(err.Error()) > 400 {
			t.Errorf("%s: got %q, %.500v", text, payload, err)
		}
	}
}
