package imports_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/brock/brock/internal/testkit"
)

const module = "github.com/brock/brock"

// outer lists the internal packages that serve the optional ones, and stand on the public API as those do.
var outer = []string{"internal/api", "internal/broker", "internal/msgfile", "internal/pulsar/rest"}

// forTests reports whether a package exists only to test the others. It may import the root
// package, and only test files and packages like it may import it.
func forTests(pkg string) bool {
	return pkg == "internal/testkit" || strings.HasPrefix(pkg, "internal/tests/")
}

// goList returns the words that a template prints for each package, by the package's path in the module.
func goList(t *testing.T, template string, args ...string) map[string][]string {
	t.Helper()
	args = append([]string{"list", "-f", "{{.ImportPath}} " + template}, args...)
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = testkit.ModuleRoot(t)
	out := testkit.Must(cmd.Output())
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module+"/", "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	pure := []string{"internal/access", "internal/codec", "internal/format", "internal/compact", "internal/keyset", "internal/retain", "internal/cursor", "internal/fault", "internal/limit", "internal/name", "internal/record", "internal/state", "internal/timing"}
	impure := []string{"os", "net", "sync", "syscall", "context", "log/slog", "math/rand/v2", "crypto/rand"}
	onlyImporter := map[string][]string{
		"github.com/dgraph-io/":       {"internal/store"},
		"internal/archive":            {module, "internal/engine/backup", "internal/replication/ship", "internal/replication/rebuild"},
		"crypto/cipher":               {"internal/crypt"},
		"internal/runner":             {"internal/engine/work", "internal/broker", "remote"},
		"github.com/coder/":           {"internal/wire", "internal/stream", "remote"},
		"internal/container":          {"avro"},
		"github.com/ulikunitz/":       {"internal/container"},
		"github.com/minio/":           {"replica/s3"},
		"internal/replication/":       {"replica", "internal/replication/ship", "internal/replication/rebuild"},
		"github.com/pierrec/":         {"internal/pulsar/protocol"},
		"google.golang.org/protobuf/": {"internal/pulsar/protocol"},
		"internal/pulsar/":            {"pulsar", "internal/pulsar/mapping", "internal/pulsar/rest", "internal/pulsar/server"},
		"github.com/robfig/":          {"internal/recur"},
		"github.com/linkedin/":        {"internal/schema"},
	}
	// None of these reaches a Log other than through the public API, apart from replica, which needs its frames, and those that serve or are workers.
	mayImport := map[string][]string{
		"avro":                 {"container", "schema"},
		"admin":                {"access", "api", "attempt", "bridge", "engine/gateway", "engine/ingest", "engine/proxy", "engine/reader", "limit", "name", "poll", "retain", "state", "stream"},
		"remote":               {"api", "attempt", "bridge", "broker", "cursor", "engine/ingest", "engine/proxy", "fault", "limit", "name", "record", "runner", "state", "wire"},
		"pulsar":               {"api", "bridge", "engine/gateway", "fault", "pulsar/mapping", "pulsar/rest", "pulsar/server"},
		"internal/pulsar/rest": {"cursor", "engine/gateway", "engine/proxy", "fault", "name", "pulsar/mapping", "pulsar/protocol", "state"},
		"internal/api":         {"fault", "limit", "msgfile", "strictjson"},
		"internal/msgfile":     {"limit", "schema", "strictjson"},
		"replica":              {"bridge", "crypt", "disk", "engine/commit", "fault", "replication/objects", "replication/rebuild", "replication/ship"},
		"replica/s3":           {"fault"},
		"trigger":              {"limit", "name"},
		"tracing":              {"cursor", "system"},
		"streamx":              {"broker", "limit", "name"},
		"cmd/brock":            {"access", "api", "bridge", "datadir", "engine/gateway", "limit", "msgfile", "name", "recur"},
		"kafka":                {"broker", "cursor", "fault", "limit", "name", "record", "system"},
		"jetstream":            {"broker", "cursor", "fault", "limit", "name", "record", "system"},
		"internal/broker":      {"attempt", "bridge", "compact", "cursor", "fault", "name", "record", "runner", "state"},
	}
	for pkg, imports := range goList(t, `{{join .Imports " "}}`, "./...") {
		inner := strings.HasPrefix(pkg, "internal/") && !slices.Contains(outer, pkg)
		for _, imported := range imports {
			internal := strings.HasPrefix(imported, "internal/")
			bad := inner && imported == module && !forTests(pkg) ||
				forTests(imported) && !forTests(pkg) ||
				!inner && pkg != module && internal && !slices.Contains(mayImport[pkg], strings.TrimPrefix(imported, "internal/")) ||
				slices.Contains(pure, pkg) && (slices.Contains(impure, imported) || internal && !slices.Contains(pure, imported))
			for prefix, importers := range onlyImporter {
				bad = bad || strings.HasPrefix(imported, prefix) && !slices.Contains(importers, pkg)
			}
			if bad {
				t.Errorf("%s must not import %s", pkg, imported)
			}
		}
	}
}

// rooms lists, for each package beneath the engine, the others that it may import. Each names only those above it here.
var rooms = []struct {
	name string
	uses []string
}{
	{"commit", nil},
	{"reader", []string{"commit"}},
	{"keys", []string{"commit"}},
	{"catalog", []string{"commit"}},
	{"blame", []string{"commit"}},
	{"backup", []string{"commit"}},
	{"table", []string{"commit", "reader"}},
	{"ingest", []string{"commit", "keys", "catalog"}},
	{"schedule", []string{"commit", "keys", "reader", "ingest"}},
	{"letters", []string{"commit", "reader", "catalog", "ingest"}},
	{"session", []string{"commit", "keys", "reader", "ingest"}},
	{"feed", []string{"commit", "reader", "session"}},
	{"dispatch", []string{"commit", "keys", "reader", "catalog", "ingest", "letters", "session", "feed"}},
	{"work", []string{"commit", "blame", "ingest", "dispatch"}},
	{"proxy", []string{"commit", "ingest", "dispatch"}},
	{"fanout", []string{"commit", "reader", "dispatch", "proxy"}},
	{"gateway", []string{"commit", "reader", "catalog", "ingest", "dispatch", "proxy", "fanout"}},
	{"upkeep", []string{"commit", "reader", "ingest", "schedule", "dispatch"}},
	{"stats", []string{"commit", "reader", "keys", "catalog", "blame", "ingest", "schedule", "letters", "session", "dispatch", "proxy", "upkeep"}},
}

func TestEngineIsLayered(t *testing.T) {
	t.Parallel()
	const engine = "internal/engine"
	uses := map[string][]string{
		"replica": {"commit"}, "internal/replication/ship": {"commit", "backup"},
		"admin": {"gateway", "ingest", "proxy", "reader"}, "cmd/brock": {"gateway"}, "remote": {"ingest", "proxy"},
		"pulsar": {"gateway"}, "internal/pulsar/mapping": {"gateway", "proxy"}, "internal/pulsar/rest": {"gateway", "proxy"},
		"internal/pulsar/server": {"commit", "dispatch", "fanout", "gateway", "ingest", "proxy", "reader"},
		"internal/poll":          {"gateway", "proxy"}, "internal/stream": {"commit", "gateway", "ingest", "proxy"}, "internal/wire": {"ingest", "proxy"},
	}
	for _, room := range rooms {
		for _, used := range room.uses {
			if _, earlier := uses[engine+"/"+used]; !earlier {
				t.Errorf("the list lets %s import %s, which does not come before it", room.name, used)
			}
		}
		uses[engine+"/"+room.name] = room.uses
	}
	for pkg, imports := range goList(t, `{{join .Imports " "}}`, "./...") {
		if pkg == module || pkg == engine {
			continue
		}
		if _, listed := uses[pkg]; strings.HasPrefix(pkg, engine) && !listed {
			t.Errorf("%s has no place in the list of the engine's packages", pkg)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, engine) && !slices.Contains(uses[pkg], strings.TrimPrefix(imported, engine+"/")) {
				t.Errorf("%s must not import %s", pkg, imported)
			}
		}
	}
}

func TestRootLinksLittle(t *testing.T) {
	t.Parallel()
	allowed := []string{module, "golang.org/x/sync", "github.com/gofrs/flock", "github.com/twmb/murmur3", "github.com/robfig/cron/v3"}
	const modulePath = "{{with .Module}}{{.Path}}{{end}}"
	for _, modules := range goList(t, modulePath, "-deps", "github.com/dgraph-io/badger/v4", "github.com/linkedin/goavro/v2") {
		allowed = append(allowed, modules...)
	}
	for pkg, modules := range goList(t, modulePath, "-deps", ".") {
		if len(modules) > 0 && !slices.Contains(allowed, modules[0]) {
			t.Errorf("the root package links %s", pkg)
		}
		optional := len(modules) > 0 && modules[0] == module && pkg != module && !strings.HasPrefix(pkg, "internal/")
		if optional || slices.Contains(outer, pkg) || pkg == "internal/container" || pkg == "internal/wire" {
			t.Errorf("the root package links %s, which is optional", pkg)
		}
	}
}
