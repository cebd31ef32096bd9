package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

func (a *app) namespaceList() *cobra.Command {
	return command("list", "List the namespaces that have a topic or a config", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			namespaces, err := s.Namespaces(ctx)
			if err != nil {
				return err
			}
			namespaces = slices.DeleteFunc(namespaces, func(n api.Namespace) bool {
				return a.tenant != "" && !strings.HasPrefix(n.Name, a.tenant+"/")
			})
			if a.json {
				return printJSON(namespaces)
			}
			out := newTable("NAMESPACE", "TOPICS", "CONFIG", "SETTINGS")
			for _, n := range namespaces {
				source := "default"
				if n.Configured {
					source = "own"
				}
				out.row(n.Name, number(n.Topics), source, changedSettings(n.Config))
			}
			return out.print()
		})
	})
}

// changedSettings lists those that differ from brock's defaults.
func changedSettings(cfg api.TopicConfig) string {
	defaults := settingsOf(new(api.TopicConfig))
	var changed []string
	for i, s := range settingsOf(&cfg) {
		if s.value() != defaults[i].value() {
			changed = append(changed, s.name+"="+s.show())
		}
	}
	return strings.Join(changed, " ")
}

func (a *app) namespaceConfigure() *cobra.Command {
	changes := settingChanges{}
	cmd := command("configure", "Change the settings that a namespace's topics follow, or with none, show them all", func(ctx context.Context) error {
		full, err := a.fullNamespace(anyTenant)
		if err != nil {
			return err
		}
		namespace := strings.TrimPrefix(full, anyTenant+"/")
		if len(changes) == 0 {
			return a.with(ctx, existing, func(s *session) error { return a.printNamespace(s.Namespace(ctx, namespace)) })
		}
		return a.with(ctx, creating, func(s *session) error { return a.printNamespace(s.UpdateNamespace(ctx, namespace, changes)) })
	})
	cmd.Long = cmd.Short + `.

The settings apply at once to the namespace's topics that have no config of their own,
and --partitions to those created from now on. Dead-letter topics inherit nothing. A limit
may be "unlimited", and "default" or 0 resets it. Turn a switch off with =false.`
	cmd.Example = "  brock namespace configure --namespace shop --keep-acked-for 7d"
	changes.flags(cmd)
	a.namespaceFlag(cmd, "")
	must(cmd.MarkFlagRequired("namespace"))
	return cmd
}

func (a *app) printNamespace(n api.Namespace, err error) error {
	if err != nil {
		return err
	}
	return a.printConfig(n.Config)
}
