package container

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/linkedin/goavro/v2"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/testkit"
)

func TestFilesAgreeWithGoavro(t *testing.T) {
	values := []any{strings.Repeat("large", 500_000)}
	for i := range 20_000 {
		values = append(values, fmt.Sprint("value ", i))
	}
	var payloads []string
	for _, value := range values {
		payloads = append(payloads, withSize(value.(string)))
	}
	for _, compression := range []string{NoCompression, Deflate, Snappy} {
		ours := writePayloads(t, "\ufeff"+`"string"`, compression, payloads)
		r, err := goavro.NewOCFReader(bytes.NewReader(ours))
		var got []any
		for err == nil && r.Scan() {
			var value any
			value, err = r.Read()
			got = append(got, value)
		}
		if err != nil || r.Err() != nil || r.CompressionName() != compression || !slices.Equal(got, values) {
			t.Fatalf("%s: goavro read %d values, %v", compression, len(got), err)
		}
		var theirs bytes.Buffer
		w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &theirs, Schema: `"string"`, CompressionName: compression})
		if err != nil || w.Append(values) != nil {
			t.Fatal("goavro did not write", err)
		}
		for _, file := range [][]byte{ours, theirs.Bytes()} {
			if got, err := readPayloads(iotest.HalfReader(bytes.NewReader(file))); err != nil || !slices.Equal(got, payloads) {
				t.Errorf("%s: read %d values, %v", compression, len(got), err)
			}
		}
	}
}

func TestEmptyValuesSurviveAFile(t *testing.T) {
	for _, compression := range []string{NoCompression, Deflate, Snappy, Zstandard} {
		for _, count := range []int{0, 150_000} {
			got, err := readPayloads(bytes.NewReader(writePayloads(t, emptyRecord, compression, make([]string, count))))
			if err != nil || len(got) != count {
				t.Errorf("%s: read %d of %d, %v", compression, len(got), count, err)
			}
		}
	}
}

func TestUnusualFilesAreRead(t *testing.T) {
	entries := withSize("other") + withSize("\xff") + withSize(schemaKey) + withSize(`"int"`)
	file := magic + longs(-2) + withSize(entries) + longs(0) + testMarker + fileBlock(0, "") + fileBlock(1, "\x02")
	if got, err := readPayloads(strings.NewReader(file)); err != nil || !slices.Equal(got, []string{"\x02"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadFilesAreRefusedInLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short: it works until it meets a limit of many MiB")
	}
	bomb := compressed(Deflate, make([]byte, maxBlock+1))
	ints := fileHeader(`"int"`, NoCompression)
	for _, c := range []struct {
		file  string
		kind  error
		cause string
	}{
		{"", fault.ErrInvalid, "starts with"},
		{`{"a":1}`, fault.ErrInvalid, "starts with"},
		{magic + longs(0) + testMarker, fault.ErrInvalid, "no avro.schema"},
		{magic + longs(math.MinInt64, 0), fault.ErrInvalid, "count"},
		{magic + longs(math.MaxInt64, math.MaxInt64), fault.ErrTooLarge, "4 MiB"},
		{magic + longs(math.MaxInt64) + strings.Repeat("\x00", maxHeader+2), fault.ErrTooLarge, "4 MiB"},
		{fileHeader(`"int"`, "lz4"), fault.ErrInvalid, "lz4"},
		{fileHeader(`"nope"`, NoCompression), fault.ErrSchema, "nope"},
		{ints + strings.Repeat("\xff", 11), fault.ErrInvalid, "64 bits"},
		{ints + longs(1, maxBlock+1), fault.ErrTooLarge, "64 MiB"},
		{ints + longs(1, maxBlock), fault.ErrInvalid, "cut short"},
		{ints + longs(1, -1), fault.ErrInvalid, "size of -1"},
		{ints + longs(1, 1, 0) + strings.ToUpper(testMarker), fault.ErrInvalid, "sync marker"},
		{ints + fileBlock(-1, ""), fault.ErrInvalid, "claims -1"},
		{ints + fileBlock(0, "a"), fault.ErrInvalid, "left over"},
		{ints + fileBlock(1, "ab"), fault.ErrInvalid, "left over"},
		{ints + fileBlock(1, "a") + fileBlock(2, "a"), fault.ErrSchema, "value 3, block 2"},
		{fileHeader(`"null"`, NoCompression) + fileBlock(math.MaxInt64, ""), fault.ErrInvalid, "claims"},
		{fileHeader(arrayOf(`"long"`), NoCompression) + fileBlock(1, longs(math.MaxInt32)), fault.ErrSchema, "budget"},
		{fileHeader(arrayOf(`"null"`), NoCompression) + fileBlock(1001, longs(101_000, 0)+strings.Repeat("\x00", 1000)), fault.ErrSchema, "budget"},
		{fileHeader(`"int"`, Deflate) + fileBlock(1, bomb), fault.ErrTooLarge, "expands"},
		{fileHeader(`"int"`, Deflate) + fileBlock(1, bomb[:20]), fault.ErrInvalid, "deflate"},
		{fileHeader(`"int"`, Snappy) + fileBlock(1, "\x80\x80\x80\x1fcrc!"), fault.ErrInvalid, "snappy"},
		{fileHeader(`"int"`, Snappy) + fileBlock(1, "\x01\x00acrc!"), fault.ErrInvalid, "checksum is wrong"},
		{fileHeader(`"int"`, Snappy) + fileBlock(1, "a"), fault.ErrInvalid, "no checksum"},
	} {
		used := testkit.AllocatedBy(func() {
			_, err := readPayloads(strings.NewReader(c.file))
			testkit.WantError(t, err, c.kind, c.cause)
		})
		if used > 10<<20 {
			t.Errorf("%.100q: allocated %d bytes", c.file, used)
		}
	}
}

func TestAFileCanEndOnlyAfterABlock(t *testing.T) {
	header := fileHeader(`"int"`, NoCompression)
	file := header + fileBlock(2, "ab")
	for size := range len(file) {
		if got, err := readPayloads(strings.NewReader(file[:size])); len(got) > 0 || (err == nil) != (size == len(header)) {
			t.Errorf("cut to %d bytes: got %q, %v", size, got, err)
		}
		_, err := readPayloads(io.MultiReader(strings.NewReader(file[:size]), iotest.ErrReader(io.ErrClosedPipe)))
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("failing after %d bytes: got %v", size, err)
		}
	}
}
