package rest

// These are what a client asks for if its service URL is one of HTTP.

import (
	"context"
	"net"
	"strconv"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
)

const (
	namespacePath = "/admin/v2/namespaces/{tenant}/{namespace}"
	topicsPath    = "/admin/v2/persistent/{tenant}/{namespace}"
	topicPath     = topicsPath + "/{topic}"
	schemaPath    = "/admin/v2/schemas/{tenant}/{namespace}/{topic}/schema"
)

func (h *handler) addLookups() {
	h.add("GET /lookup/v2/topic/persistent/{tenant}/{namespace}/{topic}", clients, h.lookup)
	h.add("GET "+topicPath+"/partitions", clients, h.countPartitions)
	h.add("GET "+namespacePath+"/topics", clients, h.listTopics)
	h.add("GET "+topicsPath, clients, h.listTopics)
	h.add("GET "+schemaPath, clients, getSchema)
	h.add("GET "+schemaPath+"/{version}", clients, getSchema)
}

func (c *call) namespace() string { return c.PathValue("tenant") + "/" + c.PathValue("namespace") }

func (c *call) address() (gateway.Address, error) {
	return mapping.AddressOf(c.namespace() + "/" + c.PathValue("topic"))
}

// lookup has the same answer for any topic, and so needs no right.
func (h *handler) lookup(_ context.Context, c *call) (any, error) {
	broker := net.JoinHostPort(hostOf(c.Request), strconv.Itoa(h.BrokerPort))
	return map[string]string{"brokerUrl": "pulsar://" + broker, "brokerUrlTls": "pulsar+ssl://" + broker}, nil
}

type partitionedMetadata struct {
	Partitions int `json:"partitions"`
}

func (h *handler) countPartitions(ctx context.Context, c *call) (any, error) {
	at, err := c.address()
	if err != nil {
		return nil, err
	}
	partitions, err := c.caller.CountPartitions(ctx, at.Topic)
	if err == nil && c.URL.Query().Get("checkAllowAutoCreation") != "true" {
		_, err = h.Log.LookupTopic(ctx, at.Topic)
	}
	return partitionedMetadata{mapping.PartitionCount(at, partitions)}, err
}

func (h *handler) listTopics(ctx context.Context, c *call) (any, error) {
	topics, err := c.caller.Topics(ctx, c.namespace())
	if err == nil && len(topics) == 0 && c.caller.Token() == nil { // the bearer of a token is not to learn what exists
		_, err = h.namespaceConfig(ctx, c)
	}
	if c.URL.Query().Get("mode") == "NON_PERSISTENT" {
		topics = nil
	}
	return mapping.TopicList(topics), err
}

type schemaVersion struct {
	Version    int               `json:"version"`
	Type       string            `json:"type"`
	Data       string            `json:"data"`
	Properties map[string]string `json:"properties"`
}

func getSchema(ctx context.Context, c *call) (any, error) {
	at, err := c.address()
	if err != nil {
		return nil, err
	}
	wanted := 0
	if given := c.PathValue("version"); given != "" {
		fromZero, err := strconv.ParseUint(given, 10, 30)
		if err != nil {
			return nil, fault.New(fault.ErrInvalid, "%.40q is not the number of a version", given)
		}
		wanted = int(fromZero) + 1
	}
	s, version, err := mapping.FindSchema(ctx, c.caller, at.Topic, wanted)
	if s.Properties == nil {
		s.Properties = map[string]string{}
	}
	return schemaVersion{Version: version - 1, Type: s.Type.String(), Data: s.Data, Properties: s.Properties}, err
}
