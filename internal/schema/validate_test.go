package schema

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

var validateCases = []struct{ schema, payload, cause string }{
	{`"null"`, "", ""},
	{`"boolean"`, "\x01", ""},
	{`"int"`, longs(math.MinInt32), ""},
	{`"long"`, longs(math.MinInt64), ""},
	{`"float"`, "\x01\x00\xc0\x7f", ""},
	{`"string"`, "\x04é", ""},
	{`"bytes"`, "\x02\xff", ""},
	{`{"type":"fixed","name":"F","size":0}`, "", ""},
	{arrayOf(`"int"`), longs(1, 5, -2, 2, 6, 7, 0), ""},
	{intMap, longs(2, 1) + "a" + longs(1, 1) + "b" + longs(2, 0), ""},
	{linkedList, strings.Repeat("\x02", MaxDepth-1) + "\x00", ""},
	{arrayOf(`[` + twoBytes + `,` + twoSymbols + `,` + intMap + `,"double",` + linkedList + `]`), longs(3, 0) + "ab" + longs(1, 1, 4, 1, 0, 0), ""},
	{`"boolean"`, "\x02", "a boolean is 2"},
	{`"boolean"`, "", "does not fit"},
	{`"long"`, "\x80", "ends early"},
	{`"long"`, strings.Repeat("\xff", 10) + "\x01", "64 bits"},
	{`"double"`, "1234567", "does not fit"},
	{`"bytes"`, longs(-1), "does not fit"},
	{twoBytes, "a", "does not fit"},
	{twoSymbols, longs(2), "no choice number 2"},
	{`["null"]`, longs(-1), "no choice number -1"},
	{`[]`, longs(0), "no choice"},
	{`{"type":"enum","name":"E","symbols":[]}`, longs(0), "no choice"},
	{arrayOf(`"int"`), longs(-1, 2, 6, 0), "not the size"},
	{arrayOf(`"int"`), longs(-1, 99, 6, 0), "does not fit"},
	{intMap, longs(1, 1) + "a" + longs(1, 1, 1) + "a" + longs(2, 0), `"a" twice`},
	{recordOf(`{"name":"a","type":` + arrayOf(`"boolean"`) + `}`), "\x02\x07\x00", "field a[]: "},

	// goavro alone accepts these,
	{`"int"`, "\x00\x00", "left over"},
	{`"int"`, longs(math.MaxInt32 + 1), "32 bits"},
	{`"int"`, "\x80\x80\x80\x80\x80\x00", "32 bits"},
	{`"string"`, "\x02\xff", "UTF-8"},
	{intMap, "\x02\x02\xff\x00\x00", "UTF-8"},
	// and runs out of memory or stack on these.
	{arrayOf(`"long"`), longs(math.MaxInt32), "budget"},
	{intMap, longs(math.MaxInt32), "budget"},
	{arrayOf(`"long"`), longs(math.MinInt64), "budget"},
	{arrayOf(`"long"`), longs(90_000), "ends early"},
	{arrayOf(`"null"`), longs(90_000, 90_000, 0), "budget"},
	{arrayOf(arrayOf(recordOf())), longs(2, 90_000, 0, 90_000, 0, 0), "budget"},
	{`"string"`, longs(math.MaxInt64), "does not fit"},
	{linkedList, strings.Repeat("\x02", MaxDepth) + "\x00", "128 deep"},
	{recordOf(`{"name":"self","type":"R"}`), "", "128 deep"},
}

func TestOnlyValidPayloadsAreDecodedAndInLittleMemory(t *testing.T) {
	for _, c := range validateCases {
		s, what := parsed(t, c.schema), fmt.Sprintf("%q as %s", c.payload, c.schema)
		wantCause(t, what, s.Validate([]byte(c.payload)), c.cause)
		wantWithin(t, what, 256<<10, func() {
			_, err := s.Decode([]byte(c.payload))
			wantCause(t, what, err, c.cause)
		})
		if c.cause == "" {
			wantRoundTrip(t, s, []byte(c.payload))
		}
	}
}

func TestValidatingAllocatesNothing(t *testing.T) {
	s := parsed(t, recordOf(`{"name":"a","type":"string"}`, `{"name":"b","type":`+intMap+`}`))
	payload := []byte("\x02a" + longs(1, 1) + "k" + longs(1, 0))
	if allocs := testing.AllocsPerRun(10, func() { wantCause(t, "", s.Validate(payload), "") }); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func wantRoundTrip(t *testing.T, s *Schema, payload []byte) {
	t.Helper()
	value, err := s.Decode(payload)
	if err != nil {
		t.Fatalf("decoding %q as %s: %v", payload, s.Text, err)
	}
	encoded, err := s.Encode(value)
	if err != nil && strings.Contains(err.Error(), "budget") {
		return // the payload's padding had paid for some of its values
	}
	if err != nil || encoded == nil {
		t.Fatalf("encoding %q as %s: got %q, %v", payload, s.Text, encoded, err)
	}
	// Printing sorts maps, and makes NaN equal to itself.
	if again, err := s.Decode(encoded); err != nil || fmt.Sprint(again) != fmt.Sprint(value) {
		t.Fatalf("%q as %s: %v became %v, %v", payload, s.Text, value, again, err)
	}
}

func FuzzValidate(f *testing.F) {
	for _, c := range validateCases {
		f.Add(c.schema, []byte(c.payload))
	}
	fallback := parsed(f, arrayOf(`["null","boolean","int","long","float","double","bytes","string",`+
		strings.Join([]string{twoBytes, twoSymbols, linkedList, `{"type":"map","values":["string","L"]}`, arrayOf(`"F"`)}, ",")+`]`))
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		s, err := Parse(text)
		if err != nil {
			s = fallback // most changes break the schema, and would leave the payload untried
		}
		if size, err := s.Measure(data, 2000); err == nil {
			wantRoundTrip(t, s, data[:size])
		} else if s.Validate(data) == nil && !strings.Contains(err.Error(), "budget") {
			t.Fatalf("it validates, but cannot be measured: %v", err)
		}
	})
}
