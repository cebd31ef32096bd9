package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/trigger"
)

var errNoTrigger = errors.New("there is no trigger")

func (a *app) triggerCreate() *cobra.Command {
	var (
		t    = trigger.Trigger{ContentType: "application/json", Timeout: time.Minute}
		kind string
		cmd  *cobra.Command
	)
	cmd = command("create", "Call a function with each event that is published from now on", func(ctx context.Context) error {
		a.namespace = cmp.Or(a.namespace, name.DefaultNamespace)
		t.Namespace, t.Topic = a.namespace, a.topic
		if err := checkTrigger(t, kind); err != nil {
			return err
		}
		// Anything but a URL names a Go function, which only a running service has.
		how := changing
		if _, ok := httpURL(t.Function); ok {
			how = creating
		}
		err := a.with(ctx, how, func(s *session) error {
			stored, err := a.findTrigger(ctx, s, t.Name)
			if err != nil && !errors.Is(err, errNoTrigger) {
				return err
			}
			// Creating a trigger again does nothing, and that must hold for one that was stored with another default.
			if err == nil && stored.ContentType == "" && !cmd.Flags().Changed("contenttype") {
				t.ContentType = ""
			}
			if err := s.CreateTrigger(ctx, t); err != nil {
				return err
			}
			if s.local != nil && !a.json {
				note(`events wait for it until "brock serve" runs`)
			}
			return nil
		})
		if errors.Is(err, errNoStore) {
			return errors.New("--function must be an http or https URL")
		} else if err != nil {
			return err
		}
		return a.report(affected{Namespace: t.Namespace, Trigger: t.Name}, "trigger %q created", t.Name)
	})
	cmd.Example = `  brock mqtrigger create --name order-consumer --topic orders \
    --function http://127.0.0.1:8080/process-order --maxretries 3 --errortopic orders-errors`

	flags := cmd.Flags()
	flags.StringVar(&t.Name, "name", "", "the trigger's `name`, which is also its subscription's")
	a.triggerSettingFlags(cmd, &t, &kind)
	mqTypeFlag(cmd, &t.MQType)
	must(cmd.MarkFlagRequired("name"))
	must(cmd.MarkFlagRequired("function"))
	a.topicFlags(cmd)
	cmd.Flag("topic").Usage = "the `topic`, by its bare name"
	cmd.Flag("namespace").Usage = "the `namespace` of the trigger and all its topics (default: \"default\")"
	return cmd
}

// triggerSettingFlags adds the flags that create and update share. Their defaults are what t has.
func (a *app) triggerSettingFlags(cmd *cobra.Command, t *trigger.Trigger, kind *string) {
	flags := cmd.Flags()
	flags.StringVar(&t.Function, "function", "", "the `URL` to POST each event to, or the name of one of the service's Go functions")
	flags.IntVar(&t.MaxRetries, "maxretries", 0, "the `number` of further calls that a failing event gets, 500 ms apart")
	flags.StringVar(&t.ErrorTopic, "errortopic", "", "the `topic` for events that keep failing; empty means <topic>-<name>-DLQ")
	flags.StringVar(&t.ResponseTopic, "resptopic", "", "the `topic` for the function's responses")
	flags.StringVar(&t.ContentType, "contenttype", t.ContentType, "the content `type` of events that have none")
	flags.DurationVar(&t.Timeout, "timeout", t.Timeout, "the limit on one call")
	flags.StringVar(kind, "mqtkind", "fission", "accepted for Fission's scripts: fission or keda, which is the same `kind` here")
	flags.Uint("pollinginterval", 0, "accepted for Fission's scripts; delivery is pushed, so the `seconds` are ignored")
	a.complete(cmd, "errortopic", a.topicNames)
	a.complete(cmd, "resptopic", a.topicNames)
}

// checkTrigger catches the likely slips before a store is created for them. The manager checks the rest.
func checkTrigger(t trigger.Trigger, kind string) error {
	return cmp.Or(
		checkTriggerSettings(t, kind),
		checkName("--name", t.Name),
		checkName("--namespace", t.Namespace),
		checkName("--topic", t.Topic),
		checkName("--errortopic", cmp.Or(t.ErrorTopic, t.Topic)),
		checkName("--resptopic", cmp.Or(t.ResponseTopic, t.Topic)),
	)
}

func checkTriggerSettings(t trigger.Trigger, kind string) error {
	if kind != "fission" && kind != "keda" {
		return fmt.Errorf("--mqtkind is %.40q; use fission or keda", kind)
	}
	if t.Timeout < 0 {
		return fmt.Errorf("--timeout is %v; it cannot be negative", t.Timeout)
	}
	return nil
}

// checkTriggerTenant refuses a --tenant that would be ignored: a service runs the triggers of its own tenant only.
func (a *app) checkTriggerTenant(ctx context.Context, s *session) error {
	if a.tenant == "" {
		return nil
	}
	stats, err := s.Stats(ctx)
	if err == nil && stats.Tenant != a.tenant {
		return fmt.Errorf("the service's triggers are in tenant %q, not %q", stats.Tenant, a.tenant)
	}
	return err
}

func (a *app) chosenTriggers(ctx context.Context, s *session) ([]api.TriggerStatus, error) {
	if err := a.checkTriggerTenant(ctx, s); err != nil {
		return nil, err
	}
	all, err := s.Triggers(ctx)
	return slices.DeleteFunc(all, func(t api.TriggerStatus) bool { return a.namespace != "" && t.Namespace != a.namespace }), err
}

func (a *app) triggerList() *cobra.Command {
	cmd := command("list", "List the triggers, with their counts since the service started", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			triggers, err := a.chosenTriggers(ctx, s)
			if err != nil {
				return err
			} else if a.json {
				return printJSON(triggers)
			}
			out := newTable("NAMESPACE", "NAME", "TOPIC", "FUNCTION", "MQTYPE", "MAXRETRIES", "ERRORTOPIC", "RESPTOPIC", "DELIVERED", "FAILED", "STATE")
			for _, t := range triggers {
				out.row(t.Namespace, t.Name, t.Topic, t.Function, t.MQType, number(t.MaxRetries), t.ErrorTopic, t.ResponseTopic,
					number(t.Delivered), number(t.Failed), triggerState(t))
			}
			return out.print()
		})
	})
	a.namespaceFlag(cmd, "all")
	cmd.Flag("namespace").Usage = "only those of this `namespace`"
	return cmd
}

func triggerState(t api.TriggerStatus) string {
	stopped := "stopped"
	if t.Paused {
		stopped = "stopped and paused"
	}
	switch {
	case t.Error != "":
		return stopped + ": " + t.Error
	case !t.Running:
		return stopped
	case t.Paused:
		return "paused"
	}
	return "running"
}

func (a *app) triggerDelete() *cobra.Command {
	var wanted string
	cmd := command("delete", "Delete a trigger and its cursor; its dead letters stay on their topic", func(ctx context.Context) error {
		a.namespace = cmp.Or(a.namespace, name.DefaultNamespace)
		return a.with(ctx, changing, func(s *session) error {
			if _, err := a.findTrigger(ctx, s, wanted); err != nil {
				return err
			}
			if err := a.confirm(ctx, "delete trigger %s/%s and forget the events that it has yet to deliver", a.namespace, wanted); err != nil {
				return err
			} else if err := s.DeleteTrigger(ctx, a.namespace, wanted); err != nil {
				return err
			}
			return a.report(affected{Namespace: a.namespace, Trigger: wanted}, "trigger %q deleted", wanted)
		})
	})
	a.whichTriggerFlags(cmd, &wanted)
	return a.yesFlag(cmd)
}

// findTrigger looks in the namespace that the flag names, which must be set.
func (a *app) findTrigger(ctx context.Context, s *session, wanted string) (api.TriggerStatus, error) {
	triggers, err := a.chosenTriggers(ctx, s)
	if err != nil {
		return api.TriggerStatus{}, err
	}
	for _, t := range triggers {
		if t.Name == wanted {
			return t, nil
		}
	}
	return api.TriggerStatus{}, fmt.Errorf("%w %.80q in namespace %.80q", errNoTrigger, wanted, a.namespace)
}

// whichTriggerFlags adds the flags that name a stored trigger.
func (a *app) whichTriggerFlags(cmd *cobra.Command, wanted *string) {
	cmd.Flags().StringVar(wanted, "name", "", "the trigger's `name`")
	must(cmd.MarkFlagRequired("name"))
	a.complete(cmd, "name", a.triggerNames)
	a.namespaceFlag(cmd, "")
	cmd.Flag("namespace").Usage = "the trigger's `namespace` (default: \"default\")"
}
