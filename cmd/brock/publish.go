package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
)

func (a *app) topicPublish() *cobra.Command {
	var (
		m            brock.Message
		data, mqType string
		files        []string
		reading      msgfile.ReadOptions
		tombstone    bool
		when         timing
		cmd          *cobra.Command
	)
	cmd = command("publish", "Publish one message, or files of them, now or later", func(ctx context.Context) error {
		if err := checkReadingFlags(cmd); err != nil {
			return err
		}
		schedule, err := when.schedule(cmd)
		if err != nil {
			return err
		}
		to, err := a.target(mqType)
		switch {
		case err != nil:
			return err
		case cmd.Flags().Changed("file"):
			reading.Defaults = m
			return a.publishFiles(ctx, to, files, reading, schedule)
		case tombstone && m.Key == "":
			return errors.New("--delete needs the --key to delete")
		case !tombstone:
			m.Payload = append([]byte{}, data...)
		}
		m.Schedule = schedule
		return a.with(ctx, creating, func(s *session) error { return a.publishOne(ctx, s, to, m, reading.AvroJSON) })
	})
	cmd.Long = cmd.Short + `.

The start of a file shows whether it is an export (jsonl), plain JSON Lines, a kcat -J
dump or .avro. With --format lines each line of text is a message, and with --format
raw the whole file is one. All files are checked before any is published. There, --key,
--content-type, --event-time and --property apply to the messages that give none.

With --at, --in or --cron, messages wait outside the topic until their time, and
"brock schedule list" shows them. A --schedule-name stands for one message.

On a topic with a schema, JSON is stored as Avro. With --mqtype kafka or jetstream,
messages wait in an egress queue in the store until "brock serve" has relayed them.`
	cmd.Example = `  brock topic publish --topic orders --data '{"orderId":"A-1042"}'
  brock topic publish --topic reminders --data cart-1042 --in 24h --schedule-name cart-1042
  brock topic publish --topic reports --data daily --cron '0 9 * * MON-FRI' --schedule-name daily
  brock topic publish --topic pages --key /old.html --delete
  brock topic publish --topic pages --file monday.jsonl --file tuesday.jsonl
  brock topic publish --topic events --file events.jsonl --key-field id --event-time-field time
  brock topic publish --topic photos --file - --format raw --content-type image/png < cat.png`

	flags := cmd.Flags()
	flags.StringVar(&data, "data", "", "the `payload`")
	flags.StringArrayVarP(&files, "file", "f", nil, "a `file` of messages, or - for stdin; may be repeated")
	readingFlags(cmd, &reading)
	flags.BoolVar(&reading.AvroJSON, "avro-json", false, "on a topic with a schema, read JSON in Avro's own encoding even where it would fit as plain JSON")
	flags.BoolVar(&tombstone, "delete", false, "publish a tombstone, which deletes --key from a compacted topic")
	flags.StringVar(&m.Key, "key", "", "the `key`")
	flags.StringVar(&m.ContentType, "content-type", "", "the content `type` (default: application/json if --data is JSON, else text/plain)")
	mqTypeFlag(cmd, &mqType)
	timeFlag(cmd, &m.EventTime, "event-time", "the `time` at which it happened, which is UTC unless it has a zone")
	listFlag(cmd, "property", "a property, as `name=value`; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("use name=value")
		}
		if earlier, repeated := m.Properties[name]; repeated && earlier != value {
			return fmt.Errorf("that name already has the value %.80q", earlier)
		}
		if m.Properties == nil {
			m.Properties = map[string]string{}
		}
		m.Properties[name] = value
		return nil
	})
	when.flags(cmd)
	a.complete(cmd, "schedule-name", a.scheduleNames)
	exactlyOne(cmd, "data", "file", "delete")
	return a.topicFlags(cmd)
}

const statestore = "statestore"

var mqTypes = []string{statestore, "kafka", "jetstream"}

func mqTypeFlag(cmd *cobra.Command, mqType *string) {
	cmd.Flags().StringVar(mqType, "mqtype", statestore, "the `type` of queue that holds the topic: "+strings.Join(mqTypes, ", "))
	completeWith(cmd, "mqtype", mqTypes...)
}

// A target is a topic of the store, or of a broker.
type target struct{ mqType, topic string }

func (a *app) target(mqType string) (target, error) {
	topic, err := a.topicName()
	switch {
	case err != nil || mqType == statestore:
	case !slices.Contains(mqTypes, mqType):
		err = fmt.Errorf("--mqtype is %.40q; use one of %s", mqType, strings.Join(mqTypes, ", "))
	case strings.Count(topic, "/") > 1:
		err = errors.New("a broker's topic is in the service's tenant, so name only its namespace")
	}
	return target{mqType, topic}, err
}

func (d target) String() string { return fmt.Sprintf("%s (%s)", describe(d.topic), d.mqType) }

// versions returns the topic's schemas. A broker's topic has none.
func (d target) versions(ctx context.Context, s *session) (latest string, earlier []string, err error) {
	if d.mqType != statestore {
		return "", nil, nil
	}
	return schemaVersions(ctx, s, d.topic)
}

func (a *app) publishOne(ctx context.Context, s *session, to target, m brock.Message, isAvroJSON bool) (err error) {
	if m.Payload != nil {
		if m.Schema, _, err = to.versions(ctx, s); err != nil {
			return err
		} else if m, err = typed(m, isAvroJSON); err != nil {
			return fmt.Errorf("--data does not fit the topic's schema: %w", err)
		}
	}
	if err := checkEventTime(ctx, s, to, m); err != nil {
		return err
	}
	published, err := s.Publish(ctx, to.topic, api.Batch{MQType: to.mqType, Schema: m.Schema, Messages: []api.Message{api.MessageOf(m)}})
	if err != nil {
		return err
	}
	if len(published.Scheduled) == 0 {
		return a.report(published, "published to %s", to)
	}
	s.noteScheduled(to, published.Topic)
	booking := published.Scheduled[0]
	result := struct {
		Topic     string `json:"topic"`
		Scheduled *due   `json:"scheduled"`
	}{published.Topic, dueOf(booking)}
	return a.report(result, "scheduled on %s %s", to, result.Scheduled)
}

// typed converts a payload to the message's schema, if it has one, and fills in the content type.
func typed(m brock.Message, isAvroJSON bool) (brock.Message, error) {
	contentType := "text/plain"
	if m.Schema != "" {
		schema, err := avro.ParseSchema(m.Schema)
		if err != nil {
			return m, err
		}
		convert := schema.FromJSON
		if isAvroJSON {
			convert = schema.FromAvroJSON
		}
		if m.Payload, err = convert(m.Payload); err != nil {
			return m, err
		}
		contentType = "avro/binary"
	} else if json.Valid(m.Payload) {
		contentType = "application/json"
	}
	if m.ContentType == "" {
		m.ContentType = contentType
	}
	return m, nil
}

// schemaVersions returns "" as the latest for a topic that has no schema, or does not exist.
func schemaVersions(ctx context.Context, s *session, topic string) (latest string, earlier []string, err error) {
	versions, err := s.Schemas(ctx, topic)
	if errors.Is(err, brock.ErrNotFound) {
		return "", nil, nil
	} else if len(versions) == 0 {
		return "", nil, err
	}
	last := len(versions) - 1
	for _, v := range versions[:last] {
		earlier = append(earlier, v.Schema)
	}
	return versions[last].Schema, earlier, nil
}
