package avro_test

import (
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

// wantKind checks an error's sentinel, or with nil that there is no error.
func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
}

func schemaFrom(t *testing.T, avsc string) *avro.Schema {
	t.Helper()
	s, err := avro.ParseSchema(avsc)
	wantKind(t, err, nil)
	return s
}

func TestJSONErrorsMatchTheirSentinels(t *testing.T) {
	t.Parallel()
	_, err := avro.ParseSchema(`"nope"`)
	wantKind(t, err, brock.ErrSchema)
	s := schemaFrom(t, `"int"`)
	_, err = s.FromJSON([]byte(`"1"`))
	wantKind(t, err, brock.ErrSchema)
	for _, m := range []brock.Message{{}, {Payload: []byte{0, 0}}, {Payload: []byte{0}, Schema: `"long"`}, {Payload: []byte{0}, Schema: `{`}} {
		_, err = s.ToJSON(m)
		wantKind(t, err, brock.ErrSchema)
	}
	_, err = new(avro.Schema).FromJSON([]byte(`1`))
	wantKind(t, err, brock.ErrInvalid)
}

func TestTombstonesAreNullInJSON(t *testing.T) {
	t.Parallel()
	wantJSONLines(t, `{"type":"record","name":"Empty","fields":[]}`, []brock.Message{{Key: "k"}, {Key: "k", Payload: []byte{}}}, "null\n{}\n")
}

func ExampleSchema() {
	s, err := avro.ParseSchema(`{"type": "record", "name": "Order", "fields": [
		{"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
		{"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
		{"name": "note", "type": ["null", "string"], "default": null}]}`)
	if err != nil {
		log.Fatal(err)
	}
	payload, err := s.FromJSON([]byte(`{"total": 40.2, "placed": "2025-03-01T12:00:00+01:00"}`))
	if err != nil {
		log.Fatal(err)
	}
	text, err := s.ToJSON(brock.Message{Payload: payload, Schema: s.String()})
	fmt.Println(string(text), err)
	// Output: {"total":40.20,"placed":"2025-03-01T11:00:00Z","note":null} <nil>
}
