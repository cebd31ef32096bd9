package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
)

// anyTenant stands in for the store's tenant, which is not known before connecting. No real one has a space.
const anyTenant = " "

// namespaceFlag adds --namespace. fallback describes what holds without it, and is empty if it is required.
func (a *app) namespaceFlag(cmd *cobra.Command, fallback string) {
	usage := "the `namespace`, or tenant/namespace"
	if fallback != "" {
		usage += " (default: " + fallback + ")"
	}
	cmd.Flags().StringVarP(&a.namespace, "namespace", "n", "", usage)
	a.complete(cmd, "namespace", namespaceNames)
}

func (a *app) optionalTopicFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVarP(&a.topic, "topic", "t", "", usage)
	a.complete(cmd, "topic", a.topicNames)
}

// topicFlags adds --topic, which is required, and --namespace.
func (a *app) topicFlags(cmd *cobra.Command) *cobra.Command {
	a.optionalTopicFlag(cmd, "the `topic`, or namespace/topic, or tenant/namespace/topic")
	must(cmd.MarkFlagRequired("topic"))
	a.namespaceFlag(cmd, strconv.Quote(name.DefaultNamespace))
	return cmd
}

func (a *app) subscriptionFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVarP(&a.subscription, "subscription", "s", "", usage)
	a.complete(cmd, "subscription", a.subscriptionNames)
}

func (a *app) fullNamespace(storeTenant string) (string, error) {
	if a.tenant != "" {
		if err := checkName("--tenant", a.tenant); err != nil {
			return "", err
		}
	}
	return completeName("--namespace", cmp.Or(a.namespace, name.DefaultNamespace), cmp.Or(a.tenant, storeTenant))
}

func checkName(flag, part string) error {
	if !name.Valid(part) {
		return fmt.Errorf("%s: %.80q is not a name; use 1 to %d of %s", flag, part, name.MaxPart, name.Alphabet)
	}
	return nil
}

// completeName checks a name, and takes the leading parts that it lacks from within.
func completeName(flag, given, within string) (string, error) {
	rest, hasScheme := strings.CutPrefix(given, name.Scheme)
	parts, leading := strings.Split(rest, "/"), strings.Split(within, "/")
	missing := len(leading) + 1 - len(parts)
	if missing < 0 || hasScheme && missing > 0 {
		return "", fmt.Errorf("%s: %.80q has %s, and a full name has %d", flag, given, plural(len(parts), "part"), len(leading)+1)
	}
	for _, part := range parts {
		if err := checkName(flag, part); err != nil {
			return "", err
		}
	}
	return strings.Join(append(leading[:missing], parts...), "/"), nil
}

// topicName joins --tenant, --namespace and --topic. It checks them, so that a bad name creates no store.
func (a *app) topicName() (string, error) { return a.completeTopic("--topic", a.topic) }

func (a *app) completeTopic(flag, given string) (string, error) {
	namespace, err := a.fullNamespace(anyTenant)
	if err != nil {
		return "", err
	}
	tenant, _, _ := strings.Cut(namespace, "/")
	full, err := completeName(flag, given, namespace)
	if err != nil {
		return "", err
	}
	if got := name.NamespaceOf(full); a.namespace != "" && got != namespace && (tenant != anyTenant || lastPart(got) != lastPart(namespace)) {
		return "", fmt.Errorf("topic %q is not in namespace %q; name the namespace once", given, a.namespace)
	}
	return strings.TrimPrefix(full, anyTenant+"/"), nil
}

// chosenTopics narrows a store's topics to --namespace or --tenant, if either is given.
func (a *app) chosenTopics(stats api.Stats) ([]api.Topic, error) {
	prefix, err := a.fullNamespace(stats.Tenant)
	if a.namespace == "" {
		prefix = a.tenant
	}
	chosen := []api.Topic{}
	for _, t := range stats.Topics {
		if prefix == "" || strings.HasPrefix(t.Name, prefix+"/") {
			chosen = append(chosen, t)
		}
	}
	return chosen, err
}

func lastPart(full string) string { return full[strings.LastIndexByte(full, '/')+1:] }

// describe names a topic as Fission does.
func describe(topic string) string {
	return fmt.Sprintf("topic %q in namespace %q", lastPart(topic), lastPart(name.NamespaceOf(topic)))
}
