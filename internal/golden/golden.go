// Package golden compares what brock offers with the listings in api/, for tests.
package golden

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Listing fails unless the file at path has exactly these lines. With BROCK_UPDATE_API=1
// it adds the new ones. It never takes one away, since programs may rely on it.
func Listing(t *testing.T, path string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("%s promises this, and it is gone: %s", path, line)
		}
	}
	added := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(listed, line) })
	switch {
	case len(added) == 0:
	case os.Getenv("BROCK_UPDATE_API") != "1":
		t.Errorf("%s lacks these. If they are meant to stay for good, run the test with BROCK_UPDATE_API=1:\n%s", path, strings.Join(added, "\n"))
	default:
		all := slices.Sorted(slices.Values(append(listed, added...)))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
