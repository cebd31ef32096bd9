package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
)

const (
	// batchWeight keeps a batch far below every limit on one publish, whatever JSON makes of it.
	batchWeight = 1 << 20
	// itemWeight is counted for each message and property, and so bounds how many a batch has.
	itemWeight = 128
	// maxEscape is the most that JSON makes of one byte.
	maxEscape = 6
)

// An importer reads its files twice: all of them to check and count them, and then all of them to publish them.
type importer struct {
	files []*importFile
	target
	opts     msgfile.ReadOptions
	schedule *brock.Schedule // of every message, or nil

	total, published int64
	stored           string // the full name of the topic that took them
	scheduled        *due   // nil until a batch has been scheduled
}

func (a *app) publishFiles(ctx context.Context, to target, paths []string, opts msgfile.ReadOptions, schedule *brock.Schedule) error {
	// A pipe is read to its end first, since the command that fills it may hold the store.
	return withImportFiles(ctx, paths, opts.Format, func(files []*importFile) error {
		im := &importer{files: files, target: to, opts: opts, schedule: schedule}
		if err := im.run(ctx, a); err != nil {
			return err
		}
		for _, f := range files {
			f.tellReading(opts.Format)
		}
		result := struct {
			Topic     string        `json:"topic"`
			Count     int64         `json:"count"`
			Files     []*importFile `json:"files"`
			Scheduled *due          `json:"scheduled,omitempty"`
		}{cmp.Or(im.stored, im.topic), im.published, files, im.scheduled}
		if im.scheduled != nil {
			return a.report(result, "scheduled %s on %s %s", plural(im.published, "message"), to, im.scheduled)
		}
		return a.report(result, "published %s to %s", plural(im.published, "message"), to)
	})
}

// run creates a missing store only if there is something to publish.
func (im *importer) run(ctx context.Context, a *app) error {
	err := a.with(ctx, changing, func(s *session) error {
		if err := im.learn(ctx, s); err != nil {
			return err
		} else if err := im.check(ctx); err != nil {
			return err
		}
		return im.publish(ctx, s)
	})
	if !errors.Is(err, errNoStore) {
		return err
	}
	if err := im.check(ctx); err != nil || im.total == 0 {
		return err
	}
	return a.with(ctx, creating, func(s *session) error { return im.publish(ctx, s) })
}

// learn finds out what the store will ask of each message.
func (im *importer) learn(ctx context.Context, s *session) error {
	stats, err := s.Stats(ctx)
	if err != nil {
		return err
	} else if stats.ReadOnly {
		return errors.New("the admin handler is read-only")
	}
	im.opts.MaxMessageBytes = stats.MaxMessageBytes
	im.opts.Schema, im.opts.EarlierSchemas, err = im.versions(ctx, s)
	return err
}

func (im *importer) check(ctx context.Context) error {
	progress := newMeter("checking messages")
	defer progress.clear()
	for _, f := range im.files {
		err := f.check(ctx, im.opts, func() {
			im.total++
			progress.count(im.total, 0)
		})
		if err != nil {
			return fmt.Errorf("%s: %w; nothing was published", f.Name, err)
		}
	}
	if im.schedule != nil && im.schedule.Name != "" && im.total > 1 {
		return fmt.Errorf("a --schedule-name stands for one message, so each of these %d would replace the one before; nothing was scheduled. "+
			"With --at or --in and no name, each gets a name of its own", im.total)
	}
	// The first .avro file gives the topic a schema, under which the other payloads would be taken for Avro.
	if schemas := im.schemas(); len(schemas) > 1 && slices.Contains(schemas, "") {
		return errors.New(`only some of the files are .avro, and the topic has no schema to convert the others by; nothing was published. Use "brock schema register" first`)
	}
	return nil
}

// schemas lists each schema of the files' messages once. That of a message with none is "".
func (im *importer) schemas() (schemas []string) {
	for _, f := range im.files {
		if f.Count > 0 && !slices.Contains(schemas, f.schema) {
			schemas = append(schemas, f.schema)
		}
	}
	return schemas
}

func weight(m brock.Message) int {
	n := itemWeight + len(m.Key) + len(m.Payload) + len(m.ContentType)
	for name, value := range m.Properties {
		n += itemWeight + len(name) + len(value)
	}
	return n
}

// fitsRequest reports whether a message can be sent in a batch of its own. Only a huge one has to be tried.
func fitsRequest(m brock.Message) bool {
	if weight(m)+len(m.Schema) <= api.MaxPublishBody/maxEscape {
		return true
	}
	var body bytes.Buffer
	err := api.NewEncoder(&body).Encode(api.Batch{Schema: m.Schema, Messages: []api.Message{api.MessageOf(m)}})
	return err == nil && body.Len() <= api.MaxPublishBody
}

func (im *importer) publish(ctx context.Context, s *session) error {
	if im.total == 0 {
		return nil
	}
	if err := im.prepareTopic(ctx, s); err != nil {
		return err
	}
	if err := im.sendAll(ctx, s); err != nil {
		verb := "published"
		if im.schedule != nil {
			verb = "scheduled"
		}
		return fmt.Errorf("%s the first %d of %s, and then: %w", verb, im.published, plural(im.total, "message"), err)
	}
	if im.schedule != nil {
		s.noteScheduled(im.target, im.stored)
	}
	return nil
}

// prepareTopic finds out, before the first message goes, whether the topic will take them all.
func (im *importer) prepareTopic(ctx context.Context, s *session) error {
	if im.mqType != statestore {
		return nil // An egress queue has no cap, and is not compacted.
	}
	t, err := s.Prospect(ctx, im.topic)
	if err != nil {
		return err
	}
	// Scheduled messages need room only when they are due, and then wait for it.
	if im.schedule == nil && t.Room != brock.Unlimited && t.Room < im.total {
		holder := "the files hold"
		if len(im.files) == 1 {
			holder = im.files[0].Name + " holds"
		}
		return fmt.Errorf("topic backlog cap reached: %s has room for %d and %s %s; nothing was published. %s",
			describe(im.topic), t.Room, holder, plural(im.total, "message"), makeRoom(t))
	}
	if err := im.registerSchemas(ctx, s); err != nil {
		return err
	}
	if t.Config.Compaction {
		for _, f := range im.files {
			f.warnIfFarAhead()
		}
	}
	return nil
}

// registerSchemas keeps a later file's schema from being refused when earlier files are already published.
// A single schema needs no such care, since the first batch brings it.
func (im *importer) registerSchemas(ctx context.Context, s *session) error {
	schemas := im.schemas()
	if len(schemas) < 2 {
		return nil
	}
	for _, schema := range schemas {
		if _, err := s.RegisterSchema(ctx, im.topic, schema); err != nil {
			i := slices.IndexFunc(im.files, func(f *importFile) bool { return f.schema == schema })
			return fmt.Errorf("%s: %w; no message was published", im.files[i].Name, err)
		}
	}
	return nil
}

func makeRoom(t api.Topic) string {
	if len(durableNames(t)) > 0 {
		return `Let its subscriptions catch up, or raise --max-backlog with "brock topic configure"`
	}
	return `Give it a subscription that starts at the earliest message, as "brock subscription create" does, since one that starts ` +
		`at the latest discards the backlog. Or use "brock topic configure" with --orphan-cap, --keep-acked-for or --compaction`
}

// sendAll lets small files share a batch, so that many of them need no more syncs than one.
func (im *importer) sendAll(ctx context.Context, s *session) error {
	progress := newMeter("publishing messages")
	defer progress.clear()
	batch := api.Batch{MQType: im.mqType}
	held := 0
	for _, f := range im.files {
		count := int64(0)
		for m, err := range f.reader(im.opts).Messages() {
			if err != nil {
				return fmt.Errorf("reading %s again: %w", f.Name, err)
			}
			if held > 0 && (held+weight(m) > batchWeight || m.Schema != batch.Schema) {
				if err := im.send(ctx, s, batch); err != nil {
					return err
				}
				batch.Messages, held = batch.Messages[:0], 0
				progress.count(im.published, im.total)
			}
			m.Schedule = im.schedule
			batch.Schema, batch.Messages = m.Schema, append(batch.Messages, api.MessageOf(m))
			held += weight(m)
			count++
		}
		if count != f.Count {
			return fmt.Errorf("%s changed while it was being published", f.Name)
		}
	}
	return im.send(ctx, s, batch)
}

// send publishes one batch. An interrupt takes effect only between batches, so that the count stays exact.
func (im *importer) send(ctx context.Context, s *session, batch api.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	published, err := s.Publish(context.WithoutCancel(ctx), im.topic, batch)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Unwrap() != nil {
		return err
	} else if err != nil {
		return fmt.Errorf("%w; the next %d may or may not have been stored", err, len(batch.Messages))
	}
	im.stored = published.Topic
	if len(published.Scheduled) > 0 {
		im.scheduled = dueOf(published.Scheduled[0])
	}
	im.published += int64(len(batch.Messages))
	return nil
}
