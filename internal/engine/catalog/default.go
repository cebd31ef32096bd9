package catalog

import (
	"fmt"
	"log/slog"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// CheckDefault refuses a default config that makes no sense.
func CheckDefault(cfg state.TopicConfig) error {
	if err := checkConfig(cfg); err != nil {
		return fmt.Errorf("%w (in DefaultTopic)", err)
	}
	return nil
}

// AdoptDefault puts a default config in force. It is for Open.
func (c *Catalog) AdoptDefault(tx *commit.Tx, cfg state.TopicConfig) {
	old := tx.State().Default
	switch {
	case cfg == old:
	case c.db.ReadOnly():
		tx.WriteVolatile(&state.ConfigureDefault{Config: cfg})
	default:
		if old.Compaction.Enabled && !cfg.Compaction.Enabled {
			keepCompacting(tx)
		}
		tx.Write(&state.ConfigureDefault{Config: cfg})
		tx.Hurry()
	}
}

// keepCompacting gives the default config to the topics that hold messages under it, as their own.
// The reaper would otherwise take their latest values, and refusing the Open would lock the user out.
func keepCompacting(tx *commit.Tx) {
	s := tx.State()
	var kept []string
	for _, t := range s.Topics {
		_, hasNamespace := s.Namespaces[name.NamespaceOf(t.Name)]
		if t.Inherits() && !hasNamespace && t.HoldsMessages() {
			tx.Write(&state.ConfigureTopic{Topic: t.ID, Config: s.Config(t)})
			kept = append(kept, t.Name)
		}
	}
	if len(kept) > 0 {
		tx.Note(slog.LevelWarn, "brock: DefaultTopic no longer compacts, so the topics that hold messages keep the old config as their own",
			"topics", len(kept), "example", kept[0])
	}
}
