package avro

import (
	"sync"

	"github.com/brock/brock/internal/schema"
)

const (
	maxWriters     = 64
	maxWriterBytes = 4 * schema.MaxBytes
)

// A writerCache holds resolvers by the text of the writer's schema. It is
// bounded because that text comes with each message, from whoever published it.
type writerCache struct {
	mu        sync.RWMutex
	resolvers map[string]*schema.Resolver
	bytes     int
}

func (c *writerCache) resolver(reader *schema.Schema, text string) (*schema.Resolver, error) {
	c.mu.RLock()
	r := c.resolvers[text]
	c.mu.RUnlock()
	if r != nil {
		return r, nil
	}
	writer, err := schema.Parse(text)
	if err != nil {
		return nil, err
	}
	r = schema.NewResolver(reader, writer)
	c.add(text, r)
	return r, nil
}

func (c *writerCache) add(text string, r *schema.Resolver) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resolvers[text] != nil {
		return
	}
	if c.resolvers == nil {
		c.resolvers = map[string]*schema.Resolver{}
	}
	// Evicting in the map's random order spares reads the bookkeeping, and still
	// hits when a topic cycles through a few more versions than fit.
	for old := range c.resolvers {
		if len(c.resolvers) < maxWriters && c.bytes+len(text) <= maxWriterBytes {
			break
		}
		delete(c.resolvers, old)
		c.bytes -= len(old)
	}
	c.resolvers[text] = r
	c.bytes += len(text)
}
