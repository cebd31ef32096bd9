package avro_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

const (
	weatherSchema = `{"type":"record","name":"test.Weather","fields":[
		{"name":"station","type":"string"},{"name":"time","type":"long"},{"name":"temp","type":"int"}]}`
	// It drops time, promotes temp and adds unit.
	laterWeatherSchema = `{"type":"record","name":"test.Weather","fields":[
		{"name":"station","type":"string"},{"name":"temp","type":"double"},{"name":"unit","type":"string","default":"dC"}]}`
	ownWeather = `{"station":"Kraków","time":-9007199254740993,"temp":-40}` + "\n" + `{"station":"","time":0,"temp":215}` + "\n"
)

func asLaterWeather(lines string) string {
	return regexp.MustCompile(`"time":-?\d+,("temp":-?\d+)`).ReplaceAllString(lines, `$1.0,"unit":"dC"`)
}

func apacheFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../shared/data/avro/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("Apache Avro's %s is not in ../shared/data/avro beside the checkout", name)
	}
	wantKind(t, err, nil)
	return data
}

// imported publishes a file to a new topic, and returns what the topic then holds.
func imported(t *testing.T, file []byte) (msgs []brock.Message) {
	t.Helper()
	log, err := brock.Open(t.TempDir(), brock.Options{Logger: slog.New(slog.DiscardHandler)})
	wantKind(t, err, nil)
	defer func() { wantKind(t, log.Close(), nil) }()
	topic, err := log.Topic(t.Context(), "weather")
	wantKind(t, err, nil)
	r, err := avro.NewFileReader(bytes.NewReader(file))
	wantKind(t, err, nil)
	for m, err := range r.Messages() {
		wantKind(t, err, nil)
		_, err = topic.Publish(t.Context(), m)
		wantKind(t, err, nil)
	}
	for record, err := range topic.Read(t.Context(), brock.ReadOptions{}) {
		wantKind(t, err, nil)
		if record.Schema != r.Schema().String() {
			t.Fatalf("stored under %q", record.Schema)
		}
		msgs = append(msgs, record.Message)
	}
	return msgs
}

func exported(t *testing.T, avsc string, c avro.Compression, msgs []brock.Message) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := avro.NewFileWriter(&file, schemaFrom(t, avsc), c)
	wantKind(t, err, nil)
	for _, m := range msgs {
		wantKind(t, w.Write(m), nil)
	}
	wantKind(t, w.Close(), nil)
	return file.Bytes()
}

func wantJSONLines(t *testing.T, avsc string, msgs []brock.Message, want string) {
	t.Helper()
	s, got := schemaFrom(t, avsc), ""
	for _, m := range msgs {
		line, err := s.ToJSON(m)
		wantKind(t, err, nil)
		got += string(line) + "\n"
	}
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func weatherMessages(t *testing.T) (msgs []brock.Message) {
	t.Helper()
	s := schemaFrom(t, weatherSchema)
	for line := range strings.Lines(ownWeather) {
		payload, err := s.FromJSON([]byte(line))
		wantKind(t, err, nil)
		msgs = append(msgs, brock.Message{Payload: payload, Schema: s.String()})
	}
	return msgs
}

func TestApacheWeatherFilesImport(t *testing.T) {
	t.Parallel()
	want := string(apacheFile(t, "weather.json"))
	for _, name := range []string{"weather.avro", "weather-deflate.avro", "weather-snappy.avro"} {
		msgs := imported(t, apacheFile(t, name))
		wantJSONLines(t, string(apacheFile(t, "weather.avsc")), msgs, want)
		wantJSONLines(t, laterWeatherSchema, msgs, asLaterWeather(want))
	}
}

func TestExportedFilesImport(t *testing.T) {
	t.Parallel()
	for _, c := range []avro.Compression{"", avro.Deflate, avro.Snappy} {
		msgs := imported(t, exported(t, weatherSchema, c, weatherMessages(t)))
		wantJSONLines(t, weatherSchema, msgs, ownWeather)
		wantJSONLines(t, laterWeatherSchema, msgs, asLaterWeather(ownWeather))
	}
	resolved := imported(t, exported(t, laterWeatherSchema, avro.Uncompressed, weatherMessages(t)))
	wantJSONLines(t, laterWeatherSchema, resolved, asLaterWeather(ownWeather))
}

func TestFileWriterGoesOnAfterARefusal(t *testing.T) {
	t.Parallel()
	var file bytes.Buffer
	s, msgs := schemaFrom(t, weatherSchema), weatherMessages(t)
	w, err := avro.NewFileWriter(&file, s, avro.Deflate)
	wantKind(t, err, nil)
	wantKind(t, w.Write(msgs[0]), nil)
	wantKind(t, w.Write(brock.Message{Key: "gone"}), brock.ErrSchema)
	wantKind(t, w.Write(brock.Message{Payload: []byte{1}}), brock.ErrSchema)
	wantKind(t, w.Write(brock.Message{Payload: []byte{0}, Schema: `"int"`}), brock.ErrSchema)
	wantKind(t, w.Write(msgs[1]), nil)
	wantKind(t, w.Close(), nil)
	wantKind(t, w.Close(), nil)
	wantKind(t, w.Write(msgs[0]), brock.ErrClosed)
	wantJSONLines(t, weatherSchema, imported(t, file.Bytes()), ownWeather)

	_, err = avro.NewFileWriter(io.Discard, s, "xz")
	wantKind(t, err, brock.ErrInvalid)
	_, err = avro.NewFileWriter(io.Discard, nil, "")
	wantKind(t, err, brock.ErrInvalid)
}

func TestFileWriterReportsItsDestination(t *testing.T) {
	t.Parallel()
	file, err := os.CreateTemp(t.TempDir(), "")
	wantKind(t, err, nil)
	w, err := avro.NewFileWriter(file, schemaFrom(t, weatherSchema), "")
	wantKind(t, err, nil)
	wantKind(t, file.Close(), nil)
	wantKind(t, w.Write(weatherMessages(t)[0]), nil)
	wantKind(t, w.Close(), fs.ErrClosed)
	wantKind(t, w.Close(), fs.ErrClosed)
}

func TestFileReaderResumesAndEndsAtAnError(t *testing.T) {
	t.Parallel()
	r, err := avro.NewFileReader(bytes.NewReader(append(exported(t, weatherSchema, "", weatherMessages(t)), 2)))
	wantKind(t, err, nil)
	for _, err := range r.Messages() {
		wantKind(t, err, nil)
		break
	}
	var errs []error
	for _, err := range r.Messages() {
		errs = append(errs, err)
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], brock.ErrInvalid) {
		t.Errorf("got %v", errs)
	}
}
