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
		stopsCompacting := old.Compaction.Enabled && !cfg.Compaction.Enabled
		forgetsRetention := cfg == state.TopicConfig{} && old.Retention != cfg.Retention
		if stopsCompacting || forgetsRetention {
			keepDefault(tx)
		}
		tx.Write(&state.ConfigureDefault{Config: cfg})
		tx.Hurry()
	}
}

// keepDefault gives the default config to the topics that hold messages under it, as their own. The reaper
// would otherwise take what it keeps, even for a script that only left the option out. Refusing the Open would lock the user out.
func keepDefault(tx *commit.Tx) {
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
		tx.Note(slog.LevelWarn, "brock: DefaultTopic is missing or no longer compacts, so the topics that hold messages keep the old config as their own",
			"topics", len(kept), "example", kept[0])
	}
}
