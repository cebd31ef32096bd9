package rest

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

func (h *handler) addNamespaces() {
	h.add("GET /admin/v2/namespaces/{tenant}", owners, func(ctx context.Context, c *call) (any, error) { return h.namespacesOf(ctx, c.PathValue("tenant")) })
	h.add("GET "+namespacePath, owners, h.getNamespace)
	h.add("PUT "+namespacePath, owners, h.createNamespace)
	h.add("DELETE "+namespacePath, owners, h.deleteNamespace)
}

// namespaceConfig returns the config of one that exists.
func (h *handler) namespaceConfig(ctx context.Context, c *call) (brock.TopicConfig, error) {
	namespaces, err := h.namespacesOf(ctx, c.PathValue("tenant"))
	if err == nil && !slices.Contains(namespaces, c.namespace()) {
		err = fault.New(fault.ErrNotFound, "namespace %.200q does not exist", c.namespace())
	}
	if cfg, isConfigured := h.Log.Namespaces()[c.namespace()]; isConfigured || err != nil {
		return cfg, err
	}
	topics, err := c.caller.Topics(ctx, c.namespace())
	if len(topics) > 0 {
		return h.Log.Options().DefaultTopic, err // which those have had so far
	}
	return h.firstConfig(), err
}

// firstConfig returns what a namespace with no topics starts from.
func (h *handler) firstConfig() brock.TopicConfig {
	if chosen := h.Log.Options().DefaultTopic; chosen != (brock.TopicConfig{}) {
		return chosen
	}
	return brock.TopicConfig{Retention: brock.Retention(gateway.Lenient)}
}

func (h *handler) getNamespace(ctx context.Context, c *call) (any, error) {
	cfg, err := h.namespaceConfig(ctx, c)
	all := map[string]any{"replication_clusters": []string{protocol.Cluster}}
	for _, p := range h.policies() {
		all[p.field] = p.get(&cfg)
	}
	return all, err
}

func (h *handler) createNamespace(ctx context.Context, c *call) (any, error) {
	var fields map[string]json.RawMessage
	if err := c.decode(&fields); err != nil {
		return nil, err
	}
	switch namespaces, err := h.namespacesOf(ctx, c.PathValue("tenant")); {
	case err != nil:
		return nil, err
	case slices.Contains(namespaces, c.namespace()):
		return nil, fault.New(fault.ErrBusy, "namespace %s exists already", c.namespace())
	}
	cfg := h.firstConfig()
	for field, value := range fields {
		if err := h.applyField(&cfg, field, value); err != nil {
			return nil, err
		}
	}
	if err := h.Log.ConfigureNamespace(ctx, c.namespace(), cfg); err != nil {
		return nil, err
	}
	// The tenant is to outlast its namespaces, even if only those have made it exist so far.
	return nil, h.Gateway.DeclareTenant(ctx, c.PathValue("tenant"), true)
}

// harmlessFields are those of a namespace's policies that the admin tools fill in unasked, or that mean nothing on one node, or without roles.
var harmlessFields = []string{
	"auth_policies", "bundles", "persistence", "subscription_auth_mode", "is_allow_auto_update_schema", "offload_threshold", "offload_threshold_in_seconds",
}

// applyField refuses a policy that is set and is not served.
func (h *handler) applyField(cfg *brock.TopicConfig, field string, raw json.RawMessage) error {
	var value any
	if err := json.Unmarshal(raw, &value); err != nil || slices.Contains(harmlessFields, field) {
		return err
	}
	if isUnset(value) && field != "deduplicationEnabled" { // the tools leave that one out unless it is meant
		return nil
	}
	if field == "replication_clusters" {
		var clusters []string
		if err := json.Unmarshal(raw, &clusters); err != nil {
			return fault.New(fault.ErrInvalid, "%s: %w", field, err)
		}
		return checkClusters(clusters)
	}
	for _, p := range h.policies() {
		if p.field == field {
			return p.set(cfg, raw)
		}
	}
	return fault.New(mapping.ErrLeftOut, "the policy %.80q", field)
}

// isUnset reports whether a JSON value has only zeros, however deep.
func isUnset(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		for _, inner := range v {
			if !isUnset(inner) {
				return false
			}
		}
		return true
	case []any:
		return len(v) == 0
	}
	return value == nil || value == false || value == "" || value == "UNDEFINED" || value == 0.0
}

func (h *handler) deleteNamespace(ctx context.Context, c *call) (any, error) {
	if _, err := h.namespaceConfig(ctx, c); err != nil {
		return nil, err
	}
	if c.namespace() == name.DefaultTenant+"/"+name.DefaultNamespace {
		return nil, fault.New(fault.ErrInvalid, "namespace %s always exists", c.namespace())
	}
	return nil, h.Gateway.ForgetNamespace(ctx, c.namespace())
}
