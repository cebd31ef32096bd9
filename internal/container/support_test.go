package container

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/brock/brock/internal/schema"
	"github.com/brock/brock/internal/testkit"
)

const (
	testMarker  = "0123456789abcdef"
	emptyRecord = `{"type":"record","name":"R","fields":[]}`
)

func longs(values ...int64) string {
	var buf []byte
	for _, v := range values {
		buf = binary.AppendVarint(buf, v)
	}
	return string(buf)
}

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }

func withSize(text string) string { return longs(int64(len(text))) + text }

func fileHeader(avsc, compression string) string {
	return magic + longs(2) + withSize(schemaKey) + withSize(avsc) + withSize(compressionKey) + withSize(compression) + longs(0) + testMarker
}

func fileBlock(count int64, data string) string { return longs(count) + withSize(data) + testMarker }

func fixture(name string) string {
	return string(testkit.Must(os.ReadFile(filepath.Join("testdata", name))))
}

func compressed(compression string, block []byte) string {
	compress := testkit.Must(newCompressor(compression))
	return string(testkit.Must(compress(nil, block)))
}

func readPayloads(in io.Reader) (payloads []string, err error) {
	r, err := NewReader(in)
	for err == nil {
		var payload []byte
		if payload, err = r.Next(); errors.Is(err, io.EOF) {
			return payloads, nil
		} else if payload != nil {
			payloads = append(payloads, string(payload))
		}
	}
	return payloads, err
}

func writePayloads(t *testing.T, avsc, compression string, payloads []string) []byte {
	t.Helper()
	var file bytes.Buffer
	w := testkit.Must(NewWriter(&file, testkit.Must(schema.Parse(avsc)), compression))
	for _, payload := range payloads {
		testkit.Check(t, w.Write([]byte(payload)))
	}
	testkit.Check(t, w.Flush())
	return file.Bytes()
}
