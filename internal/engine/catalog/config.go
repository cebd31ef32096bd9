package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/schema"
	"github.com/brock/brock/internal/state"
)

// Config returns the config in force for a topic.
func (c *Catalog) Config(t *state.Topic) state.TopicConfig {
	tx := c.db.Lock()
	defer tx.Unlock()
	return tx.State().Config(t)
}

// ConfigureTopic gives a topic a config of its own, and creates the topic if need be.
func (c *Catalog) ConfigureTopic(ctx context.Context, topic string, cfg state.TopicConfig) (t *state.Topic, err error) {
	full, err := c.FullName(topic, "")
	if err := cmp.Or(err, checkConfig(cfg)); err != nil {
		return nil, err
	}
	err = c.db.Update(ctx, func(tx *commit.Tx) (err error) {
		t, err = configure(tx, full, cfg)
		return err
	})
	return t, err
}

// CreateKeeping creates a topic that is missing, if the options allow, and has it keep the latest message of each key.
// Unless its namespace sees to that, the topic gets a config of its own which keeps every message.
func (c *Catalog) CreateKeeping(ctx context.Context, full string) error {
	return c.db.Update(ctx, func(tx *commit.Tx) error {
		if err := c.CheckUsable(tx, full); err != nil || tx.State().Topics[full] != nil {
			return err
		}
		cfg := configByName(tx, full)
		if cfg.Compaction.Enabled || cfg.Retention.KeepsAll() {
			Ensure(tx, full, 0)
			return nil
		}
		cfg.Retention.KeepAckedFor, cfg.Retention.KeepAckedBytes = fault.Unlimited, fault.Unlimited
		_, err := configure(tx, full, cfg)
		return err
	})
}

var errConfigChanged = errors.New("the config has changed since it was read")

// UpdateTopic is ConfigureTopic with what change makes of the config in force.
// change is the user's code, so it runs without the lock, and again if the config has changed meanwhile.
func (c *Catalog) UpdateTopic(ctx context.Context, topic string, change func(state.TopicConfig) state.TopicConfig) (t *state.Topic, err error) {
	full, err := c.FullName(topic, "")
	if err != nil {
		return nil, err
	}
	for {
		var before state.TopicConfig
		err := c.db.View(ctx, func(tx *commit.Tx) error {
			before = configByName(tx, full)
			return c.CheckUsable(tx, full)
		})
		if err != nil {
			return nil, err
		}
		after := change(before)
		if err := checkConfig(after); err != nil {
			return nil, err
		}
		err = c.db.Update(ctx, func(tx *commit.Tx) (err error) {
			if configByName(tx, full) != before || c.CheckUsable(tx, full) != nil {
				return errConfigChanged
			}
			t, err = configure(tx, full, after)
			return err
		})
		if !errors.Is(err, errConfigChanged) {
			return t, err
		}
	}
}

// configByName returns the config that a topic has, or would have if it were created now.
func configByName(tx *commit.Tx, full string) state.TopicConfig {
	cfg := tx.State().Config(OrDraft(tx, full))
	cfg.Partitions = cmp.Or(cfg.Partitions, tx.State().DefaultPartitions(full))
	return cfg
}

func configure(tx *commit.Tx, full string, cfg state.TopicConfig) (*state.Topic, error) {
	if existing := tx.State().Topics[full]; existing != nil {
		if err := cmp.Or(checkPartitions(existing, cfg), checkCompaction(tx, existing, cfg)); err != nil {
			return nil, err
		}
	}
	t := Ensure(tx, full, cfg.Partitions)
	tx.Write(&state.ConfigureTopic{Topic: t.ID, Config: cfg})
	return t, nil
}

// ConfigureNamespace sets the config of a namespace's topics that have none of their own.
func (c *Catalog) ConfigureNamespace(ctx context.Context, namespace string, cfg state.TopicConfig) error {
	full, err := name.Namespace(namespace, c.tenant)
	if err := cmp.Or(err, checkConfig(cfg)); err != nil {
		return err
	}
	return c.db.Update(ctx, func(tx *commit.Tx) error {
		if err := checkInheritors(tx, full, cfg); err != nil {
			return err
		}
		tx.Write(&state.ConfigureNamespace{Name: full, Config: cfg})
		return nil
	})
}

// Namespaces returns the configured namespaces by full name.
func (c *Catalog) Namespaces() map[string]state.TopicConfig {
	tx := c.db.Lock()
	defer tx.Unlock()
	return maps.Collect(commit.Paced(tx, maps.All(tx.State().Namespaces)))
}

// checkConfig refuses a config that makes no sense for any topic.
func checkConfig(cfg state.TopicConfig) error {
	if !schema.Strategy(cfg.Compatibility).Valid() {
		return fault.New(fault.ErrInvalid, "Compatibility is %d, which is no strategy", cfg.Compatibility)
	}
	return cfg.Check()
}

// checkPartitions refuses to change their number, since a key must stay in its partition.
func checkPartitions(t *state.Topic, cfg state.TopicConfig) error {
	if cfg.Partitions != 0 && cfg.Partitions != len(t.Partitions) {
		return fault.New(fault.ErrInvalid, "Partitions is %d, but topic %s was created with %d", cfg.Partitions, t.Name, len(t.Partitions))
	}
	return nil
}

// checkInheritors is checkCompaction for the topics that inherit a namespace's config.
func checkInheritors(tx *commit.Tx, namespace string, cfg state.TopicConfig) error {
	// No dead-letter topic inherits, so only turning compaction off can be refused.
	// That looks at the namespace's topics in one hold of the lock, as none may get a message in between.
	turnsOff := tx.State().Inherited(namespace).Compaction.Enabled && !cfg.Compaction.Enabled
	if !turnsOff {
		return nil
	}
	for _, t := range tx.State().TopicsIn(namespace) {
		if !t.Inherits() || !t.HoldsMessages() {
			continue
		}
		if err := checkCompaction(tx, t, cfg); err != nil {
			return err
		}
	}
	return nil
}

// checkCompaction refuses to turn compaction on or off where that would lose messages.
func checkCompaction(tx *commit.Tx, t *state.Topic, cfg state.TopicConfig) error {
	switch {
	case cfg.Compaction.Enabled && t.HoldsDeadLetters:
		return fault.New(fault.ErrInvalid, "Compaction.Enabled is set, but topic %s holds dead letters", t.Name)
	case !cfg.Compaction.Enabled && tx.State().Config(t).Compaction.Enabled && t.HoldsMessages():
		return fault.New(fault.ErrInvalid, "Compaction.Enabled must stay on for topic %s, which holds messages that the reaper would then take", t.Name)
	}
	return nil
}
