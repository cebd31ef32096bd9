package msgfile_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/msgfile"
	"github.com/brock/brock/internal/testkit"
)

const (
	jsonType = "application/json"
	avroType = "avro/binary"
	countV1  = `{"type":"record","name":"Count","fields":[{"name":"n","type":"long"}]}`
	countV2  = `{"type":"record","name":"Count","fields":[{"name":"n","type":"long"},{"name":"unit","type":"string","default":"kg"}]}`
)

var april9 = time.Date(2009, 4, 9, 19, 25, 42, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readFrom(r io.Reader, opts msgfile.ReadOptions) (msgs []brock.Message, err error) {
	for m, readErr := range msgfile.NewReader(r, opts).Messages() {
		if err != nil {
			panic("Read went on after an error")
		} else if err = readErr; err == nil {
			msgs = append(msgs, m)
		}
	}
	return msgs, err
}

func read(file string, opts msgfile.ReadOptions) ([]brock.Message, error) {
	return readFrom(strings.NewReader(file), opts)
}

func same(a, b brock.Message) bool {
	return a.Key == b.Key && a.ContentType == b.ContentType && a.EventTime.Equal(b.EventTime) && a.Schema == b.Schema &&
		bytes.Equal(a.Payload, b.Payload) && (a.Payload == nil) == (b.Payload == nil) && maps.Equal(a.Properties, b.Properties)
}

func wantMessages(t *testing.T, file string, opts msgfile.ReadOptions, want ...brock.Message) {
	t.Helper()
	if got, err := read(file, opts); err != nil || !slices.EqualFunc(got, want, same) {
		t.Errorf("%.300q gave\n%+.300v, %v; want\n%+.300v", file, got, err, want)
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %v; want %v with %q", err, kind, parts)
	}
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, s string) string {
	return must(unicode.UTF16(order, bom).NewEncoder().String(s))
}

func openTopic(t *testing.T, opts brock.Options) *brock.Topic {
	t.Helper()
	log := must(brock.Open(t.TempDir(), opts))
	t.Cleanup(func() {
		if err := log.Close(); err != nil {
			t.Error(err)
		}
	})
	must(log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: "t", Name: "lifts-the-cap"}))
	return must(log.Topic(t.Context(), "t"))
}

func TestUntidyFilesReadAsTheCleanOne(t *testing.T) {
	t.Parallel()
	const clean = `{"key":"é😀","eventTime":"2009-04-09T19:25:42Z","payload":{"z":12345678901234567890.10,"a":"<&>"}}` + "\n" +
		`{"key":"7","contentType":"a/b","properties":{"From":"x"},"payload":null}` + "\n"
	want := []brock.Message{
		{Key: "é😀", EventTime: april9, ContentType: jsonType, Payload: []byte(`{"z":12345678901234567890.10,"a":"<&>"}`)},
		{Key: "7", ContentType: "a/b", Properties: map[string]string{"From": "x"}},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for _, file := range []string{
		clean, "\ufeff" + clean, strings.TrimSpace(clean), with("\n", "\r\n"), with("\n", "\r"), with("\n", "\n\ufeff"),
		"\n \n" + with("\n", " \t\n\n"), with(`":`, `" : `, `,"`, `, "`), with("é😀", `\u00e9\ud83d\ude00`), with(`"7"`, "7"),
		utf16(unicode.LittleEndian, unicode.UseBOM, with("\n", "\r\n")), utf16(unicode.BigEndian, unicode.UseBOM, clean),
		with("key", "KEY", "eventTime", "event_time", "payload", "Payload", "contentType", "Content-Type"),
		with("eventTime", "Event Time", "2009-04-09T19:25:42Z", "9 April 2009 9:25:42 pm +0200"),
		with(`"2009-04-09T19:25:42Z"`, `1239305142000,"properties":null,"contentType":null`, `"7"`, `"7","eventTime":""`),
	} {
		wantMessages(t, file, msgfile.ReadOptions{}, want...)
		if got, err := readFrom(iotest.OneByteReader(strings.NewReader(file)), msgfile.ReadOptions{}); err != nil || !slices.EqualFunc(got, want, same) {
			t.Errorf("%q, a byte at a time, gave %+v, %v", file, got, err)
		}
	}
	for _, empty := range []string{"", "\n", "\ufeff", "\xff\xfe"} {
		wantMessages(t, empty, msgfile.ReadOptions{})
	}
}

var brokenLines = map[string]string{
	`{"key":"a"}`:                                     `no "payload"`,
	`{"payload":null}`:                                `no "key"`,
	`{"key":null,"payload":null}`:                     `no "key"`,
	`{"key":"a","payloadText":null}`:                  "not a string",
	`{"key":"a","payloadBase64":null}`:                "not a string",
	`{"key":"a","payload":null,"payloadAvro":"AA=="}`: "keep one",
	`{"key":"a","key":"a","payload":1}`:               "twice",
	`{"payload":1,"PAYLOAD":null}`:                    `as "payload" and "PAYLOAD"`,
	`{"payload":1,"payloadText":"1"}`:                 "twice",
	`{"payload":1,"eventTime":null,"event_time":""}`:  "twice",
	`{"payload":1,"properties":{"a":"1","a":"2"}}`:    `property "a" is given twice`,
	`{"payload":1,"properties":{"a":1}}`:              `"property a" is "1"`,
	`{"payload":1,"properties":{"a":null}}`:           "not a string",
	`{"payload":1,"properties":[]}`:                   "object of strings",
	`{"payload":1,"\u001b[2Jvalue":2}`:                `unknown field "\x1b[2Jvalue"`,
	`{"payload":1,"key":1.0}`:                         "double quotes",
	`{"payload":1,"eventTime":"01/02/2024"}`:          "2024-01-02 or 2024-02-01",
	`{"payload":1,"eventTime":12345}`:                 "unit",
	`{"payload":1,"eventTime":true}`:                  `"true"`,
	`{"payloadBase64":"a b"}`:                         "base64",
	`{"payload":1,"key":"\ud83d"}`:                    `\ud83d is half`,
	`{"payload":"\\\ude00\ud83d"}`:                    `\ude00 is half`,
	"{\"payload\":\"caf\xe9\"}":                       `"\xe9\"}" is not UTF-8`,
	`{"payload":1} x`:                                 `"x" follows`,
	`{"payload":1},`:                                  `"," follows`,
	`{"payload":1}{"payload":2}`:                      "follows",
	`{"payload":1,}`:                                  "not JSON",
	`{"payload":1]`:                                   "not JSON",
	`{"payload" 1}`:                                   "not JSON",
	`{"payload":NaN}`:                                 "NaN",
	`{'payload':1}`:                                   "not JSON",
	`{"payload":{"a":`:                                "cut short",
	"{\n  \"payload\": 1\n}":                          "pretty-printed",
	`[{"payload":1}]`:                                 "array",
	"key,payload":                                     "not a JSON object",
}

func TestBrokenLinesAreNamed(t *testing.T) {
	t.Parallel()
	for line, cause := range brokenLines {
		got, err := read("{\"payload\":1}\r\n\r\n"+line+"\n{\"payload\":2}\n", msgfile.ReadOptions{})
		wantError(t, err, brock.ErrInvalid, "line 3: ", cause)
		if len(got) != 1 {
			t.Errorf("%s: got %d messages; want the one before it", line, len(got))
		}
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	t.Parallel()
	const line = `{"payload":"x"}`
	marked := utf16(unicode.LittleEndian, unicode.UseBOM, line)
	for _, file := range []string{
		utf16(unicode.LittleEndian, unicode.IgnoreBOM, line), utf16(unicode.BigEndian, unicode.IgnoreBOM, line),
		"\xff\xfe\x00\x00{\x00\x00\x00", strings.Replace(marked, "x\x00", "\x3d\xd8", 1), marked + "\n", "\ufeff{\"payload\":\"\xe9\"}",
	} {
		_, err := read(file, msgfile.ReadOptions{})
		wantError(t, err, brock.ErrInvalid, "line 1: ", "save the file as UTF-8")
	}
}

func TestDefaultsFillOnlyWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	opts := msgfile.ReadOptions{Defaults: brock.Message{Key: "k", ContentType: "a/b", EventTime: april9}}
	wantMessages(t, `{"payload":1}`+"\n"+`{"key":"","contentType":"","eventTime":"1970-01-01","payload":null}`, opts,
		brock.Message{Key: "k", ContentType: "a/b", EventTime: april9, Payload: []byte("1")},
		brock.Message{EventTime: time.Unix(0, 0)})
}

func TestAFailedSourceIsNotTheEndOfTheFile(t *testing.T) {
	t.Parallel()
	failure := errors.New("unplugged")
	for _, start := range []string{"", `{"payload":1}`} {
		got, err := readFrom(io.MultiReader(strings.NewReader(start), iotest.ErrReader(failure)), msgfile.ReadOptions{})
		wantError(t, err, failure)
		if len(got) > 0 {
			t.Errorf("got %+v from a line that never ended", got)
		}
	}
}

func TestSchemaConvertsAndRefuses(t *testing.T) {
	t.Parallel()
	opts := msgfile.ReadOptions{Schema: countV1}
	one := brock.Message{Payload: []byte{2}, ContentType: avroType, Schema: countV1}
	wantMessages(t, `{"payload":{"n":1}}
		{"payloadBase64":"Ag=="}
		{"payload":{"n":1},"payloadAvro":"BA=="}
		{"key":"a","payload":null}`, opts, one, one, one, brock.Message{Key: "a", Schema: countV1})
	for _, line := range []string{`{"payload":{"n":"x"}}`, `{"payloadBase64":"AgI="}`, `{"payloadText":"x"}`, `{"key":"","payload":null}`} {
		_, err := read(line, opts)
		wantError(t, err, brock.ErrSchema, "line 1: ")
	}
}

func TestLimitsArePublishes(t *testing.T) {
	testkit.SkipIfShort(t, "reads and publishes messages of 32 MiB")
	t.Parallel()
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct {
		limit, most int
		message     func(n int) brock.Message
	}{
		{0, 64 << 10, func(n int) brock.Message { return brock.Message{Key: x(n)} }},
		{10, 64 << 10, func(n int) brock.Message { return brock.Message{ContentType: x(n)} }},
		{10, 7, func(n int) brock.Message {
			return brock.Message{Key: "k", Properties: map[string]string{"a": "b"}, Payload: []byte(x(n))}
		}},
		{0, 5 << 20, func(n int) brock.Message { return brock.Message{Payload: make([]byte, n)} }},
		{brock.Unlimited, 32<<20 - len(avroType), func(n int) brock.Message {
			return brock.Message{Schema: fmt.Sprintf(`{"type":"fixed","name":"F","size":%d}`, n), ContentType: avroType, Payload: make([]byte, n)}
		}},
	} {
		topic := openTopic(t, brock.Options{MaxMessageBytes: c.limit})
		for n, want := range map[int]error{c.most: nil, c.most + 1: brock.ErrTooLarge} {
			m := c.message(n)
			var file string
			if m.Schema != "" { // far quicker than JSON, at that size
				file = avroFile(t, m.Schema, m)
			} else {
				file = export(t, m)
			}
			_, readErr := read(file, msgfile.ReadOptions{MaxMessageBytes: c.limit})
			if _, err := topic.Publish(t.Context(), m); !errors.Is(err, want) || !errors.Is(readErr, want) {
				t.Errorf("size %d under limit %d: Publish gave %v and Read %v; want %v", n, c.limit, err, readErr, want)
			}
		}
	}
}

func TestTheWordiestMessagesFitInALine(t *testing.T) {
	testkit.SkipIfShort(t, "writes a message with 200,000 properties")
	t.Parallel()
	const limit = 1 << 20
	properties := map[string]string{}
	for i := range limit / 5 {
		properties[string([]byte{0, byte(i), byte(i >> 8), byte(i >> 16)})] = "x"
	}
	for _, m := range []brock.Message{{Properties: properties}, {Payload: bytes.Repeat([]byte{1}, limit)}} {
		wantMessages(t, export(t, m), msgfile.ReadOptions{MaxMessageBytes: limit}, m)
	}
}

// endless repeats its text, and counts the bytes read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	t.Parallel()
	source := &endless{text: strings.Repeat("{", 4096)}
	_, err := readFrom(source, msgfile.ReadOptions{})
	wantError(t, err, brock.ErrTooLarge, "line 1: ")
	if source.read > 23<<20 {
		t.Errorf("it read %d bytes first", source.read)
	}
}

// This test is not parallel, as it measures the heap.
func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	text := strconv.Quote(strings.Repeat("x", 1000))
	for format, line := range map[msgfile.Format]string{
		msgfile.JSONLines: `{"payload":` + text + "}\n", msgfile.Kcat: kcatStart + `"payload":` + text + "}\n",
		msgfile.Plain: `{"text":` + text + "}\n", msgfile.Lines: text + "\n",
	} {
		source := &endless{text: line}
		before := heap()
		for _, err := range msgfile.NewReader(source, msgfile.ReadOptions{Format: format}).Messages() {
			if err != nil {
				t.Fatal(err)
			} else if source.read > 4<<20 {
				if grown := heap() - before; grown > 1<<20 {
					t.Errorf("%s: the heap grew by %d bytes", format, grown)
				}
				break
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	const schema = `["null","int","long","string",{"type":"map","values":"double"}]`
	for line := range brokenLines {
		f.Add(line, false)
	}
	f.Add(`{"key":"a","eventTime":"Thu, 09 Apr 2009 7:25:42.5 PM +02:00","properties":{"a":"b"},"payload":{"a":[1, null]}}`, false)
	f.Add(`{"keyBase64":"/w==","eventTime":"@-1.5","propertiesBase64":{"/w==":""},"payloadText":"null"}`, true)
	f.Add(fmt.Sprintf(`{"payload":1,"payloadAvro":%q}`, base64.StdEncoding.EncodeToString([]byte{4, 2})), true)
	f.Add(utf16(unicode.BigEndian, unicode.UseBOM, `{"payload":{"😀":1}}`), true)
	f.Add(avroFile(f, countV1, brock.Message{Payload: []byte{2}}), false)
	f.Fuzz(func(t *testing.T, file string, hasSchema bool) {
		var opts msgfile.ReadOptions
		if hasSchema {
			opts.Schema = schema
		}
		fuzzFormat(t, file, opts)
	})
}
