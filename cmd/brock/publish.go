package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
)

func (a *app) topicPublish() *cobra.Command {
	var (
		m          brock.Message
		data, file string
		tombstone  bool
		cmd        *cobra.Command
	)
	cmd = command("publish", "Publish one message, or a file of them", func(ctx context.Context) error {
		topic, err := a.topicName()
		switch {
		case err != nil:
			return err
		case cmd.Flags().Changed("file"):
			return a.publishFile(ctx, topic, file, m)
		case tombstone && m.Key == "":
			return errors.New("--delete needs the --key to delete")
		case !tombstone:
			m.Payload = append([]byte{}, data...)
		}
		return a.with(ctx, creating, func(s *session) error { return a.publishOne(ctx, s, topic, m) })
	})
	cmd.Long = cmd.Short + `.

All of a file is checked before any of it is published. There, --key, --content-type
and --event-time apply to the messages that give none. On a topic with a schema,
--data is JSON and is stored as Avro.`
	cmd.Example = `  brock topic publish --topic orders --data '{"orderId":"A-1042"}'
  brock topic publish --topic pages --key /old.html --delete
  brock topic publish --topic pages --file pages.jsonl`

	flags := cmd.Flags()
	flags.StringVar(&data, "data", "", "the `payload`")
	flags.StringVarP(&file, "file", "f", "", "a JSON Lines or .avro `file`, or - for stdin")
	flags.BoolVar(&tombstone, "delete", false, "publish a tombstone, which deletes --key from a compacted topic")
	flags.StringVar(&m.Key, "key", "", "the `key`")
	flags.StringVar(&m.ContentType, "content-type", "", "the content `type` (default: application/json if --data is JSON, else text/plain)")
	timeFlag(cmd, &m.EventTime, "event-time", "the `time` at which it happened, which is UTC unless it has a zone")
	flags.Func("property", "a property, as `name=value`; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if _, repeated := m.Properties[name]; !ok || repeated {
			return errors.New("use name=value, and each name once")
		} else if m.Properties == nil {
			m.Properties = map[string]string{}
		}
		m.Properties[name] = value
		return nil
	})
	exactlyOne(cmd, "data", "file", "delete")
	cmd.MarkFlagsMutuallyExclusive("file", "property")
	return a.topicFlags(cmd)
}

func (a *app) publishOne(ctx context.Context, s *session, topic string, m brock.Message) (err error) {
	if m.Payload != nil {
		if m.Schema, err = latestSchema(ctx, s, topic); err != nil {
			return err
		} else if m, err = typed(m); err != nil {
			return fmt.Errorf("--data does not fit the topic's schema: %w", err)
		}
	}
	published, err := s.Publish(ctx, topic, api.Batch{Schema: m.Schema, Messages: []api.Message{api.MessageOf(m)}})
	if err != nil {
		return err
	}
	return a.report(published, "published to %s (statestore)", describe(published.Topic))
}

// typed converts a payload to the message's schema, if it has one, and fills in the content type.
func typed(m brock.Message) (brock.Message, error) {
	contentType := "text/plain"
	if m.Schema != "" {
		schema, err := avro.ParseSchema(m.Schema)
		if err != nil {
			return m, err
		} else if m.Payload, err = schema.FromJSON(m.Payload); err != nil {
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

// latestSchema returns "" for a topic that has none, or does not exist.
func latestSchema(ctx context.Context, s *session, topic string) (string, error) {
	versions, err := s.Schemas(ctx, topic)
	if len(versions) > 0 {
		return versions[len(versions)-1].Schema, nil
	} else if errors.Is(err, brock.ErrNotFound) {
		return "", nil
	}
	return "", err
}
