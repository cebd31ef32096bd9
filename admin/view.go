package admin

import (
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
)

// A view turns the records of one request into their wire form.
type view struct {
	api.View
	schemas map[string]*avro.Schema
}

func newView(how api.View) *view { return &view{View: how, schemas: map[string]*avro.Schema{}} }

func viewOf(c *call) *view {
	return newView(api.View{JSON: param(c, "json", false, strconv.ParseBool), Cut: param(c, "cut", 0, parseCount)})
}

func (v *view) send(c *call, r brock.Record) error { return sendItem(c, v.show(r)) }

func (v *view) show(r brock.Record) api.Record {
	out := api.Record{ID: api.ID(r.ID), PublishTime: r.PublishTime, Producer: r.Producer, SchemaVersion: r.SchemaVersion, Size: len(r.Payload)}
	decoded := v.json(r.Message)
	out.Cut = v.Cut > 0 && max(len(decoded), len(r.Payload)) > v.Cut
	out.CutJSON = out.Cut && v.JSON && decoded == nil && json.Valid(r.Payload)
	out.JSON = string(v.cut(decoded))
	r.Payload = v.cut(r.Payload)
	out.Message = api.MessageOf(r.Message)
	return out
}

// json returns an Avro payload as JSON. It returns nil if the payload does not fit its schema,
// which can happen in a dead letter. The payload's bytes are still shown then.
func (v *view) json(m brock.Message) []byte {
	if !v.JSON || m.Schema == "" || m.Payload == nil {
		return nil
	}
	schema, known := v.schemas[m.Schema]
	if !known {
		schema, _ = avro.ParseSchema(m.Schema)
		v.schemas[m.Schema] = schema
	}
	decoded, _ := schema.ToJSON(m)
	return decoded
}

// cut shortens text without splitting a character, so that valid UTF-8 stays valid.
func (v *view) cut(text []byte) []byte {
	end := v.Cut
	if end <= 0 || len(text) <= end {
		return text
	}
	for end > max(v.Cut-utf8.UTFMax, 0) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
