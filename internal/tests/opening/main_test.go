package opening_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/killtest"
	"github.com/brock/brock/internal/testkit"
)

// children holds the programs that the test binary can become. Each is added in the file of the test that starts it.
var children = killtest.Programs{}

func TestMain(m *testing.M) { killtest.Main(m, children) }

var quiet = slog.New(slog.DiscardHandler)

// openAt opens a store that closes with the test.
func openAt(tb testing.TB, dir string, opts brock.Options) *testkit.Store {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = quiet
	}
	s := &testkit.Store{TB: tb, Ctx: tb.Context(), Path: dir, Opts: opts}
	s.Open()
	tb.Cleanup(func() { _ = s.Close() }) // tests of Close check its result themselves
	return s
}

func openReadOnly(tb testing.TB, dir string) *testkit.Store {
	tb.Helper()
	return openAt(tb, dir, brock.Options{ReadOnly: true})
}

// contentsOf returns the payloads of each topic.
func contentsOf(s *testkit.Store) map[string][]string {
	contents := map[string][]string{}
	for _, topic := range s.TopicNames() {
		contents[topic] = testkit.PayloadsOf(s.RecordsOf(topic))
	}
	return contents
}

// wantSame is WantEqual for values that are too large to print.
func wantSame[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Fatalf("%s differ", what)
	}
}

// writeImageTo is DirImage.Write for any directory, and for an image that may have other folders than Badger's.
func writeImageTo(tb testing.TB, image testkit.DirImage, dir string) {
	tb.Helper()
	for name, f := range image {
		path := filepath.Join(dir, name)
		testkit.Check(tb, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(tb, os.WriteFile(path, f.Data, 0o600))
		testkit.Check(tb, os.Truncate(path, f.Size))
	}
}

// padded returns count payloads of about that size, each different.
func padded(prefix string, count, size int) (payloads []string) {
	for i := range count {
		payloads = append(payloads, fmt.Sprint(prefix, i, strings.Repeat("x", size)))
	}
	return payloads
}
