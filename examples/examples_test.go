// Package examples_test runs the example programs, and the one in the README, as a user would.
package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// run builds a program, runs it in an empty directory, and returns what it printed.
func run(t *testing.T, program string) string {
	t.Helper()
	dir := t.TempDir()
	binary := filepath.Join(dir, "program.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, program).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", program, err, out)
	}
	cmd := exec.CommandContext(t.Context(), binary)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("running %s: %v\n%s", program, err, out)
	}
	return string(out)
}

func wantInOrder(t *testing.T, out string, lines ...string) {
	t.Helper()
	rest := out
	for _, line := range lines {
		var found bool
		if _, rest, found = strings.Cut(rest, line+"\n"); !found {
			t.Fatalf("no line %q in its place in:\n%s", line, out)
		}
	}
}

func TestREADMEProgram(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	source := regexp.MustCompile("(?s)```go\r?\n(package main.*?)```").FindSubmatch(readme)
	if source == nil {
		t.Fatal("the README has no program")
	}
	file := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(file, source[1], 0o600); err != nil {
		t.Fatal(err)
	}
	wantInOrder(t, run(t, file), `charging A-1042: {"cents":1250}`)
}

func TestOrders(t *testing.T) {
	t.Parallel()
	out := run(t, "./orders")
	wantInOrder(t, out, "declined A-3 on attempt 1", "charged A-3 on attempt 2")
	wantInOrder(t, out,
		"declined A-7 on attempt 4",
		"dead letter A-7 after 4 deliveries: card declined",
		"charged A-7 on attempt 1",
		"== reopened with a backlog of 2",
		"charged A-12 on attempt 1",
	)
	if n := strings.Count(out, "\ncharged "); n != 12 {
		t.Errorf("%d charges for 12 orders:\n%s", n, out)
	}
}

func TestPagecache(t *testing.T) {
	t.Parallel()
	out := run(t, "./pagecache")
	wantInOrder(t, out,
		"cache /home: Welcome back",
		"== compaction kept 2 of 6",
		"replica /about: Our story (message 3)\nreplica /home: Welcome back (message 4)\nreplica /news: We moved (message 8)",
	)
	if strings.Contains(out, "/sale:") {
		t.Errorf("the deleted page came back:\n%s", out)
	}
}
