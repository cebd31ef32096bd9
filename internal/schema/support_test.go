package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"testing"
)

func parsed(tb testing.TB, text string) *Schema {
	tb.Helper()
	s, err := Parse(text)
	if err != nil {
		tb.Fatalf("%.200s: %v", text, err)
	}
	return s
}

// wantCause checks that err names the cause, or is nil if the cause is empty.
func wantCause(tb testing.TB, what string, err error, cause string) {
	tb.Helper()
	if (err == nil) != (cause == "") || err != nil && !strings.Contains(err.Error(), cause) {
		tb.Errorf("%.200s: got error %v, want %q", what, err, cause)
	}
}

// wantWithin counts the whole process's allocations, so its callers must not be parallel.
func wantWithin(tb testing.TB, what string, limit uint64, f func()) {
	tb.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limit {
		tb.Errorf("%.200s: allocated %d bytes, want at most %d", what, used, limit)
	}
}

func sharedFile(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile("../../../shared/data/avro/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		tb.Skipf("Apache Avro's %s is not in ../shared/data/avro beside the checkout", name)
	} else if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func longs(values ...int64) string {
	var buf []byte
	for _, v := range values {
		buf = binary.AppendVarint(buf, v)
	}
	return string(buf)
}

func recordOf(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }

func defaulted(typ, value string) string {
	return recordOf(`{"name":"f","type":` + typ + `,"default":` + value + `}`)
}

func nestedArrays(depth int) string {
	return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
}

// numbered joins copies of a format, which is given each of 1 to count and the number before it.
func numbered(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.NewReplacer("#", fmt.Sprint(i+1), "^", fmt.Sprint(i)).Replace(format)
	}
	return strings.Join(items, ",")
}

const (
	linkedList = `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`
	intMap     = `{"type":"map","values":"int"}`
	twoSymbols = `{"type":"enum","name":"E","symbols":["A","B"]}`
	twoBytes   = `{"type":"fixed","name":"F","size":2}`
)
