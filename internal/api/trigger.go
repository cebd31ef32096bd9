package api

import (
	"time"

	"github.com/brock/brock/trigger"
)

// Trigger is the body of CreateTrigger. Its Timeout hides the one within, whose JSON would be bare nanoseconds.
type Trigger struct {
	trigger.Trigger
	Timeout Duration `json:"timeout"`
}

// TriggerStatus is what Triggers lists, with its Timeout as in [Trigger].
type TriggerStatus struct {
	trigger.Status
	Timeout Duration `json:"timeout"`
	// Paused says that its subscription is, so that it gets no events even while it is Running.
	Paused bool `json:"paused"`
}

// TriggerChange is the body of UpdateTrigger. A field that is absent stays as it is.
// A client could not send the whole trigger back, since it is not shown the credentials in a URL.
type TriggerChange struct {
	Function      *string   `json:"function,omitempty"`
	MaxRetries    *int      `json:"maxRetries,omitempty"`
	ErrorTopic    *string   `json:"errorTopic,omitempty"`
	ResponseTopic *string   `json:"responseTopic,omitempty"`
	ContentType   *string   `json:"contentType,omitempty"`
	Timeout       *Duration `json:"timeout,omitempty"`
}

// Applied returns t with the change made.
func (c TriggerChange) Applied(t trigger.Trigger) trigger.Trigger {
	setIfGiven(&t.Function, c.Function)
	setIfGiven(&t.MaxRetries, c.MaxRetries)
	setIfGiven(&t.ErrorTopic, c.ErrorTopic)
	setIfGiven(&t.ResponseTopic, c.ResponseTopic)
	setIfGiven(&t.ContentType, c.ContentType)
	setIfGiven(&t.Timeout, (*time.Duration)(c.Timeout))
	return t
}

func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}
