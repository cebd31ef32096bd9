package admin_test

// docs/openapi.json is made from the server's routes and the types that it encodes, with the words below.
// internal/e2e/openapi holds real requests and answers against it.

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
)

// An operation describes a route. body, answer and item are values of their types, or nil for none.
type operation struct {
	id, summary  string
	required     string // the parameters that must be given
	body         any
	optionalBody bool
	answer       any
	item         any // of a stream
}

// noItems is the item of a stream that has only progress.
type noItems struct{}

const onSubscription = "topic subscription"

var operations = map[api.Route]operation{
	api.GetStats:           {id: "getStats", summary: "Describe the store, with every topic and subscription", answer: api.Stats{}},
	api.GetOverview:        {id: "getOverview", summary: "Sum up the store and its problems, in an answer of bounded size", answer: api.Overview{}},
	api.Namespaces:         {id: "listNamespaces", summary: "List the namespaces that have a topic or a config", answer: []api.Namespace{}},
	api.GetNamespace:       {id: "getNamespace", summary: "Describe a namespace", required: "namespace", answer: api.Namespace{}},
	api.UpdateNamespace:    {id: "updateNamespace", summary: "Change some of a namespace's settings", required: "namespace", body: api.TopicConfig{}, answer: api.Namespace{}},
	api.GetTopic:           {id: "getTopic", summary: "Describe a topic", required: "topic", answer: api.Topic{}},
	api.ConfigureTopic:     {id: "configureTopic", summary: "Replace a topic's config, and create the topic if need be", required: "topic", body: api.TopicConfig{}, answer: api.Topic{}},
	api.UpdateTopic:        {id: "updateTopic", summary: "Change some of a topic's settings atomically", required: "topic", body: api.TopicConfig{}, answer: api.Topic{}},
	api.DeleteTopic:        {id: "deleteTopic", summary: "Delete a topic with its subscriptions", required: "topic"},
	api.Compact:            {id: "compact", summary: "Compact a topic now", required: "topic", item: api.Compacted{}},
	api.Publish:            {id: "publish", summary: "Store all of some messages or none, durably", required: "topic", body: api.Batch{}, answer: api.Published{}},
	api.Read:               {id: "readMessages", summary: "Read or search a topic, and move no subscription", required: "topic", item: api.Record{}},
	api.Peek:               {id: "peek", summary: "Read a topic's last messages", required: "topic", answer: api.Peeked{}},
	api.Tail:               {id: "tail", summary: "Read a topic's last messages, and then follow it without end", required: "topic", item: api.Record{}},
	api.Schedules:          {id: "listSchedules", summary: "List a topic's scheduled messages, soonest first", required: "topic", item: api.ScheduledMessage{}},
	api.Unschedule:         {id: "unschedule", summary: "Cancel scheduled messages by name", required: "topic", body: api.ScheduleNames{}, answer: api.Count{}},
	api.CreateSubscription: {id: "createSubscription", summary: "Create a subscription, unless it exists", required: onSubscription, body: api.NewSubscription{}, optionalBody: true, answer: api.CreatedSubscription{}},
	api.Pause:              {id: "pause", summary: "Stop a subscription's deliveries", required: onSubscription},
	api.Resume:             {id: "resume", summary: "End a pause", required: onSubscription},
	api.Seek:               {id: "seek", summary: "Move a subscription", required: onSubscription, body: api.Position{}, answer: api.Sought{}},
	api.DeleteSubscription: {id: "deleteSubscription", summary: "Delete a subscription that has no consumer", required: onSubscription},
	api.Holdups:            {id: "listHoldups", summary: "List the messages that a subscription waits for", required: onSubscription, item: api.Holdup{}},
	api.DeadLetters:        {id: "listDeadLetters", summary: "List the dead letters that match a filter", item: api.DeadRecord{}},
	api.Causes:             {id: "countCauses", summary: "Count the dead letters that match a filter, by cause", item: api.Survey{}},
	api.Redrive:            {id: "redrive", summary: "Give dead letters back to the subscriptions that failed them", body: api.Letters{}, answer: api.Count{}},
	api.Discard:            {id: "discard", summary: "Take dead letters off their lists", body: api.Letters{}, answer: api.Count{}},
	api.Schemas:            {id: "listSchemas", summary: "List the versions of a topic's Avro schema", required: "topic", answer: []api.Schema{}},
	api.RegisterSchema:     {id: "registerSchema", summary: "Add a version of a topic's Avro schema", required: "topic", body: api.Schema{}, answer: api.Schema{}},
	api.Reap:               {id: "reap", summary: "Apply retention now", answer: api.Reaped{}},
	api.Scrub:              {id: "scrub", summary: "Erase from the files all that has been deleted", item: noItems{}},
	api.Verify:             {id: "verify", summary: "Check the whole store", item: noItems{}},
	api.Backup:             {id: "backup", summary: "Download a backup, which is whole only if the trailer Brock-Result is ok"},
	api.Triggers:           {id: "listTriggers", summary: "List the triggers", answer: []api.TriggerStatus{}},
	api.CreateTrigger:      {id: "createTrigger", summary: "Bind a topic to a function", body: api.Trigger{}},
	api.UpdateTrigger:      {id: "updateTrigger", summary: "Change some of a trigger's settings", required: "name", body: api.TriggerChange{}},
	api.DeleteTrigger:      {id: "deleteTrigger", summary: "Delete a trigger and its subscription", required: "name"},
	api.Tokens:             {id: "listTokens", summary: "List the tokens, without their secrets", answer: []api.Token{}},
	api.CreateToken:        {id: "createToken", summary: "Make a token, whose secret only this answer has", body: api.TokenRequest{}, answer: api.CreatedToken{}},
	api.RevokeToken:        {id: "revokeToken", summary: "Delete a token, and end its connections", required: "name"},
	api.Receive:            {id: "receive", summary: "Wait for messages, and lease them. The body changes the subscription's config", required: onSubscription, body: api.ConsumerConfig{}, optionalBody: true, answer: api.Received{}},
	api.Ack:                {id: "ack", summary: "Mark messages as done, in one commit with what one of them emits", required: "receipt", body: api.Emits{}, optionalBody: true},
	api.Nack:               {id: "nack", summary: "Fail an attempt, which leads to a retry or a dead letter", required: "receipt"},
	api.Snooze:             {id: "snooze", summary: "Have a message come back later, and use up no attempt", required: "receipt for"},
	api.Extend:             {id: "extend", summary: "Start the ack timeout again, up to the subscription's maxAttemptTime", required: "receipt", answer: api.Extended{}},
	api.Stream:             {id: "stream", summary: "Open the WebSocket of the Go client, with the subprotocol brock.v1"},
	api.Metrics:            {id: "getMetrics", summary: "Read the metrics, in Prometheus's text format"},
}

// parameters has the type and the meaning of each name in a query.
var parameters = map[string][2]string{
	"after":        {"string", "Go on behind this: a dead letter's cursor, or a message's partition:seq"},
	"cause":        {"string", "For nack, why the attempt has failed. Otherwise, text anywhere in a dead letter's cause, in any case"},
	"compacted":    {"boolean", "Read the survivors of the last compaction, and then what follows them"},
	"consumer":     {"string", "A name that tells this consumer from others with the same token"},
	"cut":          {"integer", "Shorten each payload to this many bytes"},
	"filter":       {"string", "Text in the names of the topics or subscriptions to list"},
	"for":          {"string", "How long, such as 10m"},
	"from":         {"string", "Start each list at this partition:seq"},
	"group":        {"string", "The pattern of a group of causes"},
	"json":         {"boolean", "Add each Avro payload as JSON"},
	"keptOn":       {"string", "The dead-letter topic"},
	"key":          {"string", "The whole key"},
	"keyContains":  {"string", "Text anywhere in the key, in any case"},
	"limit":        {"integer", "The most messages to give. For receive the default is 1, for peek and tail 10, and for those three the most is 1,000"},
	"name":         {"string", "The name of the trigger or the token"},
	"namespace":    {"string", "namespace, or tenant/namespace"},
	"partition":    {"integer", "Only these partitions"},
	"pause":        {"boolean", "Pause the subscription for the move, if need be"},
	"payload":      {"string", "Text anywhere in the payload, in any case"},
	"permanent":    {"boolean", "Make a dead letter of it at once"},
	"preview":      {"boolean", "Move nothing, and only say where it would be"},
	"progress":     {"boolean", "Add a line of progress ten times a second"},
	"prospect":     {"boolean", "Describe a missing topic as it would be"},
	"receipt":      {"string", "From receive. Only ack takes more than one, and then no emits"},
	"retryAfter":   {"string", "A delay in place of the backoff, such as 30s"},
	"seq":          {"integer", "Start at this sequence"},
	"subscription": {"string", "The subscription's name"},
	"time":         {"string", "Start at this publish time, in RFC 3339"},
	"topic":        {"string", "topic, namespace/topic or tenant/namespace/topic"},
	"topicDeleted": {"boolean", "Only the letters that failed on a topic which has been deleted since"},
	"wait":         {"string", "How long to wait for a first message, up to 5m. The default is 30s"},
	"waitingFor":   {"string", "Refuse unless this partition:seq is the oldest unacked message of its partition"},
}

// An object is a part of the document.
type object = map[string]any

func text(description string) object { return object{"type": "string", "description": description} }

// handWritten has the schemas of the types that encode themselves.
var handWritten = map[reflect.Type]object{
	reflect.TypeFor[api.Text](): {"description": "Any bytes: a string if they are text, and otherwise in base64", "oneOf": []object{
		{"type": "string"},
		{"type": "object", "required": []string{"base64"}, "additionalProperties": false, "properties": object{"base64": object{"type": "string", "format": "byte"}}},
	}},
	reflect.TypeFor[api.Duration]():      text(`A duration such as "90s" or "168h", or "unlimited"`),
	reflect.TypeFor[api.EventTime]():     text(`RFC 3339, or "@" and Unix seconds outside the years 0 to 9999`),
	reflect.TypeFor[api.Compatibility](): {"type": "string", "enum": api.CompatibilityNames()},
	reflect.TypeFor[api.Mode]():          {"type": "string", "enum": api.ModeNames()},
	reflect.TypeFor[api.Start]():         {"type": "string", "enum": api.StartNames()},
}

// schemas collects the named ones.
type schemas map[string]object

func (all schemas) of(t reflect.Type) object {
	if t == reflect.TypeFor[time.Time]() {
		return object{"type": "string", "format": "date-time"}
	}
	if t.Kind() == reflect.Struct || handWritten[t] != nil {
		name := strings.TrimPrefix(t.Name(), "Coded")
		if all[name] = handWritten[t]; all[name] == nil {
			all[name] = object{"type": "object", "additionalProperties": false, "properties": all.membersOf(t)}
		}
		return object{"$ref": "#/components/schemas/" + name}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return all.of(t.Elem())
	case reflect.Slice:
		return object{"type": "array", "nullable": true, "items": all.of(t.Elem())}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Int, reflect.Int64, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	}
	panic("no schema for " + t.String())
}

func (all schemas) membersOf(t reflect.Type) object {
	members := object{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			members[name] = all.of(field.Type)
		}
	}
	return members
}

func content(mediaType string, schema object) object {
	return object{mediaType: object{"schema": schema}}
}

func (all schemas) responsesOf(route api.Route, op operation) object {
	status, success := "200", object{"description": "Done"}
	switch {
	case route == api.Stream:
		status, success = "101", object{"description": "The connection is now a WebSocket"}
	case route == api.Backup:
		success["content"] = content("application/octet-stream", object{"type": "string", "format": "binary"})
	case route == api.Metrics:
		success["content"] = content("text/plain", object{"type": "string"})
	case op.item != nil:
		line := all.membersOf(reflect.TypeFor[api.Frame[bool]]())
		delete(line, "item")
		if op.item != (noItems{}) {
			line["item"] = all.of(reflect.TypeOf(op.item))
		}
		success["description"] = "Lines of JSON, each with this schema. The last has done or error, so a stream that was cut shows"
		success["content"] = content("application/jsonl", object{"type": "object", "additionalProperties": false, "properties": line})
	case op.answer != nil:
		success["content"] = content("application/json", all.of(reflect.TypeOf(op.answer)))
	default:
		success["content"] = content("application/json", object{"type": "object", "additionalProperties": false, "properties": object{"done": object{"type": "boolean"}}})
	}
	return object{status: success, "default": object{"$ref": "#/components/responses/Refusal"}}
}

func (all schemas) describe(t *testing.T, route api.Route, params []string) object {
	t.Helper()
	op, isDescribed := operations[route]
	if !isDescribed {
		t.Fatalf("%v is not among the operations", route)
	}
	described := object{"operationId": op.id, "summary": op.summary, "responses": all.responsesOf(route, op), "tags": []string{"admin"}}
	var query []object
	for _, name := range params {
		schema := object{"type": parameters[name][0]}
		if name == "partition" || name == "receipt" && route == api.Ack {
			schema = object{"type": "array", "items": schema}
		}
		if parameters[name][0] == "" {
			t.Fatalf("the parameter %s is not described", name)
		}
		query = append(query, object{"name": name, "in": "query", "description": parameters[name][1], "required": slices.Contains(strings.Fields(op.required), name), "schema": schema})
	}
	if query != nil {
		described["parameters"] = query
	}
	if op.body != nil {
		described["requestBody"] = object{"required": !op.optionalBody, "content": content("application/json", all.of(reflect.TypeOf(op.body)))}
	}
	switch {
	case route.IsForWorkers():
		described["tags"], described["security"] = []string{"worker"}, []object{{"token": []string{}}, {"signature": []string{}}}
	case route == api.Metrics:
		described["security"] = []object{{"metricsToken": []string{}}, {"signature": []string{}}}
	}
	return described
}

func TestTheOpenAPIFileDescribesEveryRoute(t *testing.T) {
	t.Parallel()
	handler := startService(t, false).handler
	all, paths := schemas{}, map[string]object{}
	for _, route := range admin.Routes(handler) {
		if paths[route.Path] == nil {
			paths[route.Path] = object{}
		}
		paths[route.Path][strings.ToLower(route.Method)] = all.describe(t, route, admin.Params(handler, route))
	}
	want(t, "operations described", len(operations), len(admin.Routes(handler)))
	refusal := object{"type": "object", "required": []string{"error"}, "properties": object{"error": all.of(reflect.TypeFor[api.Error]())}}
	document := object{
		"openapi": "3.0.3",
		"info": object{
			"title": "brock", "version": "1", "license": object{"name": "Apache 2.0"},
			"description": "The admin API, and the routes of workers. admin-api.md and remote.md explain them. On the socket in the store's directory, no route needs a credential.",
		},
		"servers":  []object{{"url": "http://127.0.0.1:8771", "description": "brock serve, by default. A service may mount the routes under any path"}},
		"tags":     []object{{"name": "worker", "description": "A token opens these"}, {"name": "admin", "description": "Only the admin secret opens these"}},
		"security": []object{{"signature": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas": all,
			"responses": object{"Refusal": object{
				"description": "An error. Its code and status are: invalid 400, unauthorized 401, forbidden or read-only 403, not-found 404, busy 409, " +
					"too-large 413, schema 422, backlog-full 429, corrupt or internal 500, closed 503, disk-full 507",
				"content": content("application/json", refusal),
			}},
			"securitySchemes": object{
				"token":        object{"type": "http", "scheme": "bearer", "description": "From brock token create"},
				"metricsToken": object{"type": "http", "scheme": "bearer", "description": `The HMAC-SHA256 of "metrics" under the admin secret, in hex`},
				"signature":    object{"type": "apiKey", "in": "header", "name": "Authorization", "description": "Brock time.nonce.digest.signature, as admin-api.md describes"},
			},
		},
	}

	const path = "../docs/openapi.json"
	made := append(must(json.MarshalIndent(document, "", " ")), '\n')
	if os.Getenv("BROCK_UPDATE_API") == "1" {
		must(0, os.WriteFile(path, made, 0o600))
	}
	if stored := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("\r\n"), []byte("\n")); !bytes.Equal(stored, made) {
		t.Errorf("%s is not what the routes are now; run this test with BROCK_UPDATE_API=1", path)
	}
}
