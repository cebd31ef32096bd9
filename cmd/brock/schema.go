package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
)

func (a *app) schemaRegister() *cobra.Command {
	var path, schema string
	register := a.onTopic(creating, func(ctx context.Context, s *session, topic string) error {
		registered, err := s.RegisterSchema(ctx, topic, schema)
		if err != nil {
			return err
		}
		return a.report(registered, "the schema is version %d of %s", registered.Version, describe(topic))
	})
	cmd := command("register", "Add an Avro schema as a topic's next version", func(ctx context.Context) (err error) {
		if schema, err = readSchema(ctx, path); err != nil {
			return err
		}
		return register(ctx)
	})
	cmd.Flags().StringVarP(&path, "file", "f", "", "an .avsc `file`, or - for stdin")
	must(cmd.MarkFlagRequired("file"))
	return a.topicFlags(cmd)
}

// readSchema checks the schema too, so that a bad one creates no store.
func readSchema(ctx context.Context, path string) (string, error) {
	f, err := openInput(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	schema, err := readAtMost(interruptible(ctx, f), api.MaxBody)
	if err == nil && !utf8.ValidString(schema) {
		return "", fmt.Errorf("%s is not UTF-8", f.Name())
	} else if err == nil {
		schema = strings.TrimPrefix(schema, "\uFEFF")
		_, err = avro.ParseSchema(schema)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.Name(), err)
	}
	return schema, nil
}

func (a *app) schemaList() *cobra.Command {
	return a.topicFlags(command("list", "List a topic's schema versions",
		a.onTopic(existing, func(ctx context.Context, s *session, topic string) error {
			versions, err := s.Schemas(ctx, topic)
			if err != nil {
				return err
			} else if a.json {
				return printJSON(versions)
			}
			out := newTable("VERSION", "SCHEMA")
			for _, v := range versions {
				var line bytes.Buffer
				if json.Compact(&line, []byte(v.Schema)) == nil {
					v.Schema = line.String()
				}
				out.row(number(v.Version), v.Schema)
			}
			return out.print()
		})))
}
