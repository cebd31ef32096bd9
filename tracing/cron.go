package tracing

import (
	"maps"

	"github.com/brock/brock"
)

// recurringProperty says that a message's trace context is that of the call which published a cron.
// As a parent, that span would gather every turn into one endless trace. A delivery does
// not show whether its schedule recurs, so the property is added where the cron is published.
const recurringProperty = "brock.trace.recurring"

func isRecurring(properties map[string]string) bool { return properties[recurringProperty] != "" }

// markIfCron is for a message that carries a trace context. It leaves the caller's map as it is.
func markIfCron(m brock.Message) brock.Message {
	if m.Schedule != nil && m.Schedule.Cron != "" {
		marked := map[string]string{recurringProperty: "true"}
		maps.Copy(marked, m.Properties)
		m.Properties = marked
	}
	return m
}
