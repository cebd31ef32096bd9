// Package trigger calls a function for each event on a topic, as Fission's message
// queue triggers do, and makes asynchronous calls that survive a restart. A function
// is a Go [Func] or an HTTP URL.
//
// Definitions and queued calls are kept in the Log, in the namespace "brock-system",
// so its backups hold them.
package trigger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/name"
)

const (
	systemNamespace = name.SystemNamespace
	statestore      = "statestore"

	retryDelay     = 500 * time.Millisecond
	maxRetries     = 1_000_000
	defaultTimeout = time.Minute
	maxTimeout     = 24 * time.Hour
)

// Trigger binds a topic to a function. The function gets each event that is published
// after [Manager.Create], at least once, one at a time and in order per partition.
type Trigger struct {
	// Name is unique in its namespace, and is also the name of the trigger's subscription.
	Name string `json:"name"`
	// Namespace holds all of the trigger's topics. The default is "default".
	Namespace string `json:"namespace"`
	// Topic is a bare name, as are ErrorTopic and ResponseTopic, which must differ from it.
	Topic string `json:"topic"`
	// Function is an http or https URL, or a name in [Options.Functions].
	Function string `json:"function"`
	// MaxRetries is how many more calls a failing event gets, 500 ms apart: 0 is one
	// call, and 3 is four. The limit is 1,000,000.
	MaxRetries int `json:"maxRetries"`
	// ErrorTopic is the subscription's dead-letter topic. The default is "<topic>-<name>-DLQ".
	ErrorTopic string `json:"errorTopic"`
	// ResponseTopic, if set, gets each successful call's response, under the event's key. One
	// that is too large or is refused is counted and logged, and does not fail the event.
	ResponseTopic string `json:"responseTopic"`
	// ContentType stands in when an event has none, or one that is not a valid header.
	// The default is "application/octet-stream".
	ContentType string `json:"contentType"`
	// MQType says where the topics are: "statestore", the default, is the Log, and
	// any other is a name in [Options.Backends].
	MQType string `json:"mqType"`
	// Timeout bounds one call. The default is 60 s, and the limit 24 hours.
	Timeout time.Duration `json:"timeout"`
}

func (t Trigger) withDefaults() Trigger {
	t.Namespace = namespaceOrDefault(t.Namespace)
	t.MQType = cmp.Or(t.MQType, statestore)
	return t
}

func namespaceOrDefault(namespace string) string { return cmp.Or(namespace, name.DefaultNamespace) }

func (t Trigger) check() error {
	err := cmp.Or(
		checkName("Name", t.Name),
		checkNamespace(t.Namespace),
		checkName("Topic", t.Topic),
		checkOptionalName("ErrorTopic", t.ErrorTopic),
		checkOptionalName("ResponseTopic", t.ResponseTopic),
		checkName("MQType", t.MQType),
		checkCalling(t.Function, t.ContentType, t.MaxRetries, t.Timeout),
	)
	switch {
	case err != nil:
		return err
	case t.ErrorTopic == t.Topic:
		return invalid("ErrorTopic is %s, the trigger's own topic", t.Topic)
	case t.ResponseTopic == t.Topic:
		return invalid("ResponseTopic is %s, the trigger's own topic", t.Topic)
	}
	return nil
}

func (t Trigger) id() string { return qualify(t.Namespace, t.Name) }

func (t Trigger) cursor() cursor { return cursor{t.MQType, t.Namespace, t.Topic, t.Name} }

func (t Trigger) subscription() brock.SubscriptionConfig {
	cfg := brock.SubscriptionConfig{
		Topic: qualify(t.Namespace, t.Topic), Name: t.Name,
		Mode: brock.Failover, Start: brock.Latest,
		// The margin lets the trigger's own timeouts end an attempt, with a cause that says more.
		AckTimeout: cmp.Or(t.Timeout, defaultTimeout) + responseTimeout + 5*time.Second,
		Retry:      retryPolicy(t.MaxRetries),
	}
	if t.ErrorTopic != "" {
		cfg.DeadLetter.Topic = qualify(t.Namespace, t.ErrorTopic)
	}
	return cfg
}

func retryPolicy(retries int) brock.Retry {
	return brock.Retry{MaxAttempts: retries + 1, Backoff: retryDelay, MaxBackoff: retryDelay}
}

func qualify(namespace, bare string) string { return namespace + "/" + bare }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", brock.ErrInvalid, fmt.Sprintf(format, args...))
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return invalid("the context is nil")
	}
	return nil
}

func checkName(field, value string) error {
	if !name.Valid(value) {
		return invalid("%s %.80q is not a bare name; use 1 to %d of %s", field, value, name.MaxPart, name.Alphabet)
	}
	return nil
}

func checkOptionalName(field, value string) error {
	if value == "" {
		return nil
	}
	return checkName(field, value)
}

func checkNamespace(namespace string) error {
	if namespace == systemNamespace {
		return invalid("Namespace %s is reserved", namespace)
	}
	return checkName("Namespace", namespace)
}

// checkCalling checks the fields that a Trigger and a Call share.
func checkCalling(function, contentType string, retries int, timeout time.Duration) error {
	switch {
	case !validHeader(contentType):
		return invalid("ContentType %.80q is not a valid header value", contentType)
	case retries < 0 || retries > maxRetries:
		return invalid("MaxRetries is %d; use 0 to %d", retries, maxRetries)
	case timeout < 0 || timeout > maxTimeout:
		return invalid("Timeout is %v; use 0 to %v", timeout, maxTimeout)
	}
	_, err := parseFunction(function)
	return err
}
