package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
)

const (
	formatLines = "jsonl"
	formatAvro  = "avro"
)

type exporter struct {
	to             destination
	format         string
	compression    avro.Compression
	from           api.Position
	compacted, raw bool

	count int64
}

func (a *app) topicExport() *cobra.Command {
	var e exporter
	export := a.onTopic(existing, func(ctx context.Context, s *session, topic string) error {
		t, err := s.Topic(ctx, topic)
		if err != nil {
			return err
		} else if e.compacted && !t.Config.Compaction {
			return fmt.Errorf("%s is not a compacted topic; leave out --compacted", t.Name)
		}
		if err := e.to.write(func(w io.Writer) error { return e.export(ctx, s, t, w) }); err != nil || e.to.path == standard {
			return err
		}
		result := struct {
			Topic string `json:"topic"`
			File  string `json:"file"`
			Count int64  `json:"count"`
		}{t.Name, e.to.path, e.count}
		return a.report(result, "exported %s to %s", plural(e.count, "message"), e.to.path)
	})
	cmd := command("export", "Write a topic's messages as JSON Lines or .avro", func(ctx context.Context) error {
		if err := e.chooseFormat(); err != nil {
			return err
		}
		return export(ctx)
	})
	e.to.flags(cmd)
	positionFlags(cmd, &e.from)
	choiceFlag(cmd, "format", "the `format`: jsonl or avro (default: avro for a file named *.avro, else jsonl)", []string{formatLines, formatAvro},
		func(name string) { e.format = name })
	compressions := []string{string(avro.Deflate), string(avro.Snappy), string(avro.Zstandard), string(avro.Uncompressed)}
	choiceFlag(cmd, "compression", "the `compression` of an .avro file: deflate (the default), snappy, zstandard or null", compressions,
		func(name string) { e.compression = avro.Compression(name) })
	cmd.Flags().BoolVar(&e.compacted, "compacted", false, "the survivors of the last compaction and all since; the default on a compacted topic")
	cmd.Flags().BoolVar(&e.raw, "raw", false, "every message that is still retained, superseded ones too")
	cmd.MarkFlagsMutuallyExclusive("compacted", "raw")
	return a.topicFlags(cmd)
}

func (e *exporter) chooseFormat() error {
	if e.format == "" {
		e.format = formatLines
		if strings.EqualFold(filepath.Ext(e.to.path), ".avro") {
			e.format = formatAvro
		}
	}
	if e.format == formatAvro && e.to.isTerminal() {
		return errors.New("an .avro file is not text; give --output, or redirect stdout")
	}
	if e.format != formatAvro && e.compression != "" {
		return errors.New("--compression is for .avro files; give --format avro")
	}
	return nil
}

func (e *exporter) export(ctx context.Context, s *session, t api.Topic, w io.Writer) error {
	progress := newMeter("exporting messages")
	defer progress.clear()
	if e.to.isTerminal() {
		w, progress.on = &jsonGuard{to: w}, false
	}
	file, err := e.newWriter(ctx, s, t.Name, w)
	if err != nil {
		return err
	}
	lastEvent, err := e.lastEventTime(ctx, s, t)
	if err != nil {
		return err
	}
	var schemas []api.Schema
	for r, err := range e.records(ctx, s, t, api.View{}) {
		// A version may be registered while this runs.
		if err == nil && r.SchemaVersion > len(schemas) {
			schemas, err = s.Schemas(ctx, t.Name)
		}
		if err != nil {
			return err
		}
		record := brock.Record{Message: r.Brock(), Topic: t.Name, ID: brock.ID(r.ID), PublishTime: r.PublishTime, Producer: r.Producer, SchemaVersion: r.SchemaVersion}
		// A message with no event time would count at the time of its import, and could then win a key that it loses here.
		if r.Key != "" && r.EventTime.IsZero() && !r.PublishTime.After(lastEvent) {
			record.EventTime = r.PublishTime
		}
		if r.SchemaVersion > len(schemas) {
			return fmt.Errorf("message %s has schema version %d, which the topic no longer has", idText(r.ID, false), r.SchemaVersion)
		} else if r.SchemaVersion > 0 {
			record.Schema = schemas[r.SchemaVersion-1].Schema
		}
		if err := file.Write(record); err != nil {
			return err
		}
		e.count++
		progress.count(e.count, 0)
	}
	return file.Close()
}

func (e *exporter) records(ctx context.Context, s *session, t api.Topic, v api.View) iter.Seq2[api.Record, error] {
	return s.Read(ctx, t.Name, e.from, t.Config.Compaction && !e.raw, v)
}

// lastEventTime returns the latest of the event times that compete for a key, or zero if none do.
func (e *exporter) lastEventTime(ctx context.Context, s *session, t api.Topic) (last time.Time, _ error) {
	if !t.Config.Compaction || e.format != formatLines {
		return last, nil
	}
	for r, err := range e.records(ctx, s, t, api.View{Cut: 1}) {
		if err != nil {
			return last, err
		} else if r.Key != "" && r.EventTime.At.After(last) {
			last = r.EventTime.At
		}
	}
	return last, nil
}

func (e *exporter) newWriter(ctx context.Context, s *session, topic string, w io.Writer) (msgfile.Writer, error) {
	if e.format == formatLines {
		return msgfile.NewJSONLines(w), nil
	}
	schema, _, err := schemaVersions(ctx, s, topic)
	if err != nil {
		return nil, err
	}
	return msgfile.NewAvro(w, schema, cmp.Or(e.compression, avro.Deflate))
}
