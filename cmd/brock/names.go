package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
)

// anyTenant stands in for the store's tenant, which is not known before connecting. No real one has a space.
const anyTenant = " "

func (a *app) namespaceFlag(cmd *cobra.Command, fallback string) {
	cmd.Flags().StringVarP(&a.namespace, "namespace", "n", "", "the `namespace`, or tenant/namespace (default: "+fallback+")")
	a.complete(cmd, "namespace", namespaceNames)
}

// topicFlags adds --topic, which is required, and --namespace.
func (a *app) topicFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(&a.topic, "topic", "t", "", "the `topic`, or namespace/topic, or tenant/namespace/topic")
	must(cmd.MarkFlagRequired("topic"))
	a.complete(cmd, "topic", a.topicNames)
	a.namespaceFlag(cmd, `"default"`)
	return cmd
}

func (a *app) subscriptionFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVarP(&a.subscription, "subscription", "s", "", usage)
	a.complete(cmd, "subscription", a.subscriptionNames)
}

func (a *app) fullNamespace(storeTenant string) (string, error) {
	if a.tenant != "" {
		if err := name.Check("tenant", a.tenant); err != nil {
			return "", err
		}
	}
	return name.Namespace(cmp.Or(a.namespace, "default"), cmp.Or(a.tenant, storeTenant))
}

// topicName joins --tenant, --namespace and --topic. It checks them, so that a bad name creates no store.
func (a *app) topicName() (string, error) {
	namespace, err := a.fullNamespace(anyTenant)
	if err != nil {
		return "", err
	}
	tenant, _, _ := strings.Cut(namespace, "/")
	full, err := name.Topic(a.topic, tenant, namespace+"/")
	if err != nil {
		return "", err
	}
	if got := name.NamespaceOf(full); a.namespace != "" && got != namespace && (tenant != anyTenant || lastPart(got) != lastPart(namespace)) {
		return "", fmt.Errorf("topic %q is not in namespace %q; name the namespace once", a.topic, a.namespace)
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
