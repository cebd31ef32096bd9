package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
)

// inheritedConfig returns what the topics of a namespace follow, and whether that is the namespace's own.
func (s *server) inheritedConfig(configs map[string]brock.TopicConfig, namespace string) (cfg brock.TopicConfig, isOwn bool) {
	cfg, isOwn = configs[namespace]
	if !isOwn {
		cfg = s.log.Options().DefaultTopic
	}
	return cfg, isOwn
}

func (s *server) namespaceOf(configs map[string]brock.TopicConfig, namespace string, topics int) api.Namespace {
	cfg, isOwn := s.inheritedConfig(configs, namespace)
	return api.Namespace{Name: namespace, Topics: topics, Configured: isOwn, Config: api.TopicConfigOf(cfg)}
}

func (s *server) namespaces(c *call) error {
	configs, counts := s.log.Namespaces(), s.gateway.TopicCounts()
	for namespace := range configs {
		counts[namespace] += 0 // one with a config is listed even if it has no topic
	}
	return reply(c, mapped(slices.Sorted(maps.Keys(counts)), func(namespace string) api.Namespace {
		return s.namespaceOf(configs, namespace, counts[namespace])
	}), nil)
}

func (s *server) namespace(c *call) error {
	full, err := name.Namespace(c.query.Get("namespace"), s.log.Options().Tenant)
	if err != nil {
		return err
	}
	return reply(c, s.namespaceOf(s.log.Namespaces(), full, s.gateway.TopicCounts()[full]), nil)
}

// updateNamespace changes the settings that the body names, even to zero, and keeps the others.
func (s *server) updateNamespace(c *call) error {
	if _, err := decode[api.TopicConfig](c); err != nil {
		return err
	}
	full, err := name.Namespace(c.query.Get("namespace"), s.log.Options().Tenant)
	if err != nil {
		return err
	}
	s.updatingNamespace.Lock()
	defer s.updatingNamespace.Unlock()
	cfg, _ := s.inheritedConfig(s.log.Namespaces(), full)
	if err := s.log.ConfigureNamespace(c.ctx, full, patched(cfg, c.body)); err != nil {
		return err
	}
	return s.namespace(c)
}

// patched returns a config with the settings of a body that has been decoded as an [api.TopicConfig] before.
func patched(cfg brock.TopicConfig, body []byte) brock.TopicConfig {
	changed := api.TopicConfigOf(cfg)
	_ = json.Unmarshal(body, &changed) // It has worked once.
	return changed.Brock()
}
