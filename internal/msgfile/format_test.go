package msgfile_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/msgfile"
)

func jsonMessage(payload string) brock.Message {
	return brock.Message{ContentType: jsonType, Payload: []byte(payload)}
}

func textMessage(payload string) brock.Message {
	return brock.Message{ContentType: "text/plain", Payload: []byte(payload)}
}

var plainLines = []string{
	`{"id":1}`, `{}`, `7`, `"text"`, `null`, `{"upload":1,"payroll":2}`, `{"id":1,"payload_size":2}`,
	`{"type":"Feature","properties":{"n":1},"geometry":null}`, `{"eventTime":"2024-03-05","eventName":"a","region":"b"}`,
	`{"topic":"a","partition":0,"offset":1}`,
}

func TestPlainLinesNeedNoFormat(t *testing.T) {
	t.Parallel()
	for _, line := range plainLines {
		const later = `{"payload":1,"id":2}` // It would be in doubt as a first line.
		wantMessages(t, line+"\n"+later, msgfile.ReadOptions{}, jsonMessage(line), jsonMessage(later))
	}
	wantMessages(t, "[1]\n[2]\n", msgfile.ReadOptions{}, jsonMessage("[1]"), jsonMessage("[2]"))
	wantMessages(t, utf16(unicode.LittleEndian, unicode.UseBOM, "\r\n { \"a\": [1.0, \"b c\"] } \r\n"), msgfile.ReadOptions{}, jsonMessage(`{"a":[1.0,"b c"]}`))
}

var doubtfulFiles = []string{
	`{"paylod":1}`, `{"pyaload":1,"kye":"a","time":1}`, `{"PayloadTxt":"a"}`, `{"payloadJSON":1}`, `{"key":"a"}`, `{"key":"a","value":1}`,
	`{"kye":"a","payload":1}`, `{"schema":{},"payload":{}}`, `{"topic":"a","partition":0,"offset":1,"payload":"a","more":1}`,
	`[{"payload":1}]`, `{"payload":1}` + "\n" + `{"id":1}`, `{"version":1}` + "\n" + `{"payload":1}`,
}

func TestAFileInDoubtIsReadOnlyWithAFormat(t *testing.T) {
	t.Parallel()
	for _, file := range doubtfulFiles {
		_, err := read(file, msgfile.ReadOptions{})
		wantError(t, err, brock.ErrInvalid, "line ", "--format")
		var want []brock.Message
		for line := range strings.FieldsSeq(file) {
			want = append(want, jsonMessage(line))
		}
		wantMessages(t, file, msgfile.ReadOptions{Format: msgfile.Plain}, want...)
	}
}

func TestBrokenPlainLinesAreNamed(t *testing.T) {
	t.Parallel()
	for line, cause := range map[string]string{
		`{"a":`: "cut short", `{"a":1},`: "follows", `1 2`: "not JSON", `[`: "jq -c", `"\ud83d"`: "half", "\"\xe9\"": "not UTF-8",
	} {
		_, err := read("{\"a\":1}\n"+line, msgfile.ReadOptions{})
		wantError(t, err, brock.ErrInvalid, "line 2: ", cause)
	}
}

func TestFieldsGiveTheKeyAndTheEventTime(t *testing.T) {
	t.Parallel()
	fields := msgfile.PayloadFields{Key: "a.b.id|id", EventTime: "at"}
	for line, key := range map[string]string{
		`{"a":{"b":{"id":"é\n"}},"id":"second","at":"2009-04-09 19:25:42"}`: "é\n",
		`{"a":{"b.id":12345678901234567890},"at":1239305142000}`:            "12345678901234567890",
		`{"a":{"b":null},"id":-7,"at":"1239305142"}`:                        "-7",
	} {
		want := jsonMessage(line)
		want.Key, want.EventTime = key, april9
		wantMessages(t, line, msgfile.ReadOptions{Fields: fields}, want)
	}
	for line, cause := range map[string]string{
		`{"at":"2009-04-09"}`: "--key-field", `{"id":null}`: "--key-field", `{"id":""}`: "--key-field", `7`: "--key-field", `{"id":1,"at":""}`: "--event-time-field",
		`{"id":1.5}`: "not a string", `{"id":{}}`: "not a string", `{"id":1,"id":2}`: "twice", `{"a.b":{"id":1},"a":{"b.id":2}}`: "twice",
		`{"id":1,"at":5}`: "--event-time-unit", `{"id":1,"at":"01/02/2024"}`: "2024-01-02 or", `{"payload":{"id":1}}`: "--format plain",
	} {
		_, err := read(line, msgfile.ReadOptions{Fields: fields})
		wantError(t, err, brock.ErrInvalid, "line 1: ", cause)
	}
	want := brock.Message{Key: "k", EventTime: april9, ContentType: "a/b", Payload: []byte("{}")}
	wantMessages(t, "{}", msgfile.ReadOptions{Fields: fields, Defaults: want}, want)
}

func TestAUnitMakesAnyCountATime(t *testing.T) {
	t.Parallel()
	const line = `{"at":-1500}`
	for _, unit := range []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond} {
		want := jsonMessage(line)
		want.EventTime = time.Unix(0, 0).Add(-1500 * unit)
		wantMessages(t, line, msgfile.ReadOptions{Fields: msgfile.PayloadFields{EventTime: "at", EventTimeUnit: unit}}, want)
	}
}

func TestFieldsAreTakenAsTheTopicsSchemaReadsThem(t *testing.T) {
	t.Parallel()
	const change = `{"type":"record","name":"Change","fields":[
		{"name":"after","type":["null",{"type":"record","name":"Row","fields":[{"name":"id","type":["null","long"]}]}]},
		{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]}]}`
	for _, line := range []string{`{"after":{"id":7},"at":1239305142}`, `{"after":{"Row":{"id":{"long":7}}},"at":{"long":1239305142}}`} {
		for _, unit := range []time.Duration{0, time.Millisecond} {
			fields := msgfile.PayloadFields{Key: "after.id", EventTime: "at", EventTimeUnit: unit}
			got, err := read(line, msgfile.ReadOptions{Schema: change, Fields: fields})
			if err != nil || got[0].Key != "7" || !got[0].EventTime.Equal(time.UnixMilli(1239305142)) {
				t.Errorf("%s with the unit %v: got %v, %v", line, unit, got, err)
			}
		}
	}
}

func TestLinesOfTextKeepTheirSpaces(t *testing.T) {
	t.Parallel()
	wantMessages(t, "\ufeff a\t\r\n\n \n{\"payload\": 1}", msgfile.ReadOptions{Format: msgfile.Lines}, textMessage(" a\t"), textMessage(`{"payload": 1}`))
}

func TestARawFileIsOnePayload(t *testing.T) {
	t.Parallel()
	raw := msgfile.ReadOptions{Format: msgfile.Raw, MaxMessageBytes: 10}
	wantMessages(t, "", raw, textMessage(""))
	wantMessages(t, "{\n\"a\": 1}\n", raw, jsonMessage("{\n\"a\": 1}\n"))
	wantMessages(t, "Obj\x01\xff", raw, brock.Message{ContentType: "application/octet-stream", Payload: []byte("Obj\x01\xff")})
	_, err := readFrom(&endless{text: "x"}, raw)
	wantError(t, err, brock.ErrTooLarge, "MaxMessageBytes, which is 10")

	raw.Schema = countV1
	one := brock.Message{Payload: []byte{2}, ContentType: avroType, Schema: countV1}
	wantMessages(t, "{\n  \"n\": 1\n}\n", raw, one)
	_, err = read("\x02", raw)
	wantError(t, err, brock.ErrSchema, "--content-type avro/binary")
	raw.Defaults.ContentType = avroType
	wantMessages(t, "\x02", raw, one)
}

const kcatStart = `{"topic":"a","partition":0,"offset":1,"broker":-1,`

var kcatLines = map[string]brock.Message{
	`"tstype":"logappend","ts":5,"key":null,"payload":""}`:             {EventTime: time.UnixMilli(5), ContentType: "text/plain", Payload: []byte{}},
	`"tstype":"create","ts":-1,"key":"","payload":null}`:               {},
	`"tstype":"unknown","ts":0,"key":"\ud83d\ude00","payload":"null"}`: {Key: "😀", ContentType: jsonType, Payload: []byte("null")},
	`"headers":["a","1","b",null,"a","1"],"key":"k","payload":null}`:   {Key: "k", Properties: map[string]string{"a": "1", "b": ""}},
	`"headers":{"a":"1"},"key":"k","payload":null}`:                    {Key: "k", Properties: map[string]string{"a": "1"}},
	`"key":{"id": 1},"key_schema_id":3,"payload":{"n": 1}}`:            {Key: `{"id":1}`, ContentType: jsonType, Payload: []byte(`{"n":1}`)},
	`"key":null,"payload":"text","value_schema_id":4}`:                 jsonMessage(`"text"`),
}

func TestEachShapeThatKcatPrints(t *testing.T) {
	t.Parallel()
	for rest, want := range kcatLines {
		wantMessages(t, kcatStart+rest, msgfile.ReadOptions{}, want)
	}
	wantMessages(t, kcatStart+`"key":null,"payload":"{\"n\":1}"}`, msgfile.ReadOptions{Schema: countV1}, brock.Message{Payload: []byte{2}, ContentType: avroType, Schema: countV1})
	inSeconds := msgfile.ReadOptions{Fields: msgfile.PayloadFields{EventTimeUnit: time.Second}}
	wantMessages(t, kcatStart+`"ts":1239305142,"key":"k","payload":null}`, inSeconds, brock.Message{Key: "k", EventTime: april9})
	for rest, cause := range map[string]string{
		`"key":"k","payload":null,"payload_error":"no schema"}`: "no schema",
		`"key":null,"key_error":"no schema","payload":"a"}`:     "no schema",
		`"headers":["a","1","a","2"],"payload":"a"}`:            `header "a" has two values`,
		`"headers":["a"],"payload":"a"}`:                        "in turn",
		`"headers":[1,"a"],"payload":"a"}`:                      "in turn",
		`"headers":"a=1","payload":"a"}`:                        "in turn",
		`"ts":1.5,"payload":"a"}`:                               "milliseconds",
		`"ts":1709640000,"payload":"a"}`:                        "--event-time-unit s or ms",
		`"key":"k"}`:                                            `no "payload"`,
		`"kye":"k","payload":"a"}`:                              `unknown field "kye"`,
		`"payload":"a","payload":null}`:                         "twice",
		"\"payload\":\"\xe9\"}":                                 "--format kcat",
	} {
		_, err := read(kcatStart+`"payload":"a"}`+"\n"+kcatStart+rest, msgfile.ReadOptions{})
		wantError(t, err, brock.ErrInvalid, "line 2: ", cause)
	}
}

// kcatString quotes bytes as kcat does, which escapes only what JSON's syntax needs.
func kcatString(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b < ' ':
			quoted = fmt.Appendf(quoted, `\u%04X`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

func FuzzKcatKeepsEveryByte(f *testing.F) {
	f.Add("\x00\x00\x00\x07\xff", "h\xe9", "\\u0041\xc3\"\n\xa9é")
	f.Fuzz(func(t *testing.T, key, name, value string) {
		line := fmt.Sprintf(`%s"headers":[%s,%[3]s],"key":%s,"payload":%[3]s}`, kcatStart, kcatString(name), kcatString(value), kcatString(key))
		want := brock.Message{Key: key, ContentType: "a/b", Properties: map[string]string{name: value}, Payload: append([]byte{}, value...)}
		if len(key) < 1000 {
			wantMessages(t, line, msgfile.ReadOptions{Format: msgfile.Kcat, Defaults: brock.Message{ContentType: "a/b"}}, want)
		}
	})
}

// fuzzFormat checks that a file is refused with an error of a known kind, or gives messages that an export can hold.
func fuzzFormat(t *testing.T, file string, opts msgfile.ReadOptions) []brock.Message {
	t.Helper()
	msgs, err := read(file, opts)
	if err != nil && !errors.Is(err, brock.ErrInvalid) && !errors.Is(err, brock.ErrSchema) && !errors.Is(err, brock.ErrTooLarge) {
		t.Errorf("an error of no kind: %v", err)
	}
	if len(msgs) > 0 {
		wantMessages(t, export(t, msgs...), msgfile.ReadOptions{Schema: msgs[0].Schema}, msgs...)
	}
	return msgs
}

func FuzzKcat(f *testing.F) {
	for rest := range kcatLines {
		f.Add(kcatStart + rest)
	}
	f.Fuzz(func(t *testing.T, file string) { fuzzFormat(t, file, msgfile.ReadOptions{Format: msgfile.Kcat}) })
}

func FuzzPlain(f *testing.F) {
	for _, file := range append(doubtfulFiles, plainLines...) {
		f.Add(file, "", "")
	}
	f.Add(`{"a":{"id":1},"at":"2009-04-09"}`, "b|a.id", "at")
	f.Fuzz(func(t *testing.T, file, key, eventTime string) {
		for _, m := range fuzzFormat(t, file, msgfile.ReadOptions{Format: msgfile.Plain, Fields: msgfile.PayloadFields{Key: key, EventTime: eventTime}}) {
			if !json.Valid(m.Payload) {
				t.Errorf("the payload %q is not JSON", m.Payload)
			}
		}
	})
}

func FuzzLinesAndRaw(f *testing.F) {
	f.Add("\ufeff a\r\n\nb")
	f.Fuzz(func(t *testing.T, file string) {
		for _, m := range fuzzFormat(t, file, msgfile.ReadOptions{Format: msgfile.Lines}) {
			if len(m.Payload) == 0 || bytes.ContainsAny(m.Payload, "\r\n") {
				t.Errorf("the payload %q is not a line", m.Payload)
			}
		}
		if msgs := fuzzFormat(t, file, msgfile.ReadOptions{Format: msgfile.Raw}); len(msgs) != 1 || string(msgs[0].Payload) != file {
			t.Errorf("%q gave %+v", file, msgs)
		}
	})
}
