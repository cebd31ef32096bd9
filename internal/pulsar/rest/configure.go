package rest

// These read and change one policy of a namespace or of a topic.

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/brock/brock"
)

func (h *handler) addPolicies() {
	for _, p := range h.policies() {
		// Pulsar sets some policies with PUT and others with POST.
		for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
			h.add(method+" "+namespacePath+"/"+p.path, owners, h.namespacePolicy(p))
			if p.ofTopics {
				h.add(method+" "+topicPath+"/"+p.path, owners, h.onTopic(h.topicPolicy(p)))
			}
		}
	}
}

func (h *handler) namespacePolicy(p policy) route {
	return func(ctx context.Context, c *call) (any, error) {
		cfg, err := h.namespaceConfig(ctx, c)
		switch {
		case err != nil || c.Method == http.MethodGet:
			return p.get(&cfg), err
		case c.Method == http.MethodDelete:
			c.body = []byte("null")
		}
		if err := p.set(&cfg, c.body); err != nil {
			return nil, err
		}
		return nil, h.Log.ConfigureNamespace(ctx, c.namespace(), cfg)
	}
}

func (h *handler) topicPolicy(p policy) topicRoute {
	return func(ctx context.Context, c *call, t *brock.Topic) (any, error) {
		cfg := t.Config()
		switch c.Method {
		case http.MethodGet:
			return p.get(&cfg), nil
		case http.MethodDelete: // the topic then has its namespace's setting, and not none
			inherited, err := h.namespaceConfig(ctx, c)
			if err != nil {
				return nil, err
			}
			if c.body, err = json.Marshal(p.get(&inherited)); err != nil {
				return nil, err
			}
		}
		if err := p.set(&cfg, c.body); err != nil {
			return nil, err
		}
		if c.Method == http.MethodDelete && cfg == t.Config() {
			return nil, nil // storing it would keep the topic from following its namespace
		}
		_, err := h.Log.UpdateTopic(ctx, t.Name(), func(current *brock.TopicConfig) { _ = p.set(current, c.body) }) // the body has just been checked
		return nil, err
	}
}
