// Package examples_test runs the example programs, and the examples in the README and the docs, as a user would.
package examples_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/killtest"
	"github.com/brock/brock/internal/testkit"
)

// build takes a package, or the files of one.
func build(t *testing.T, program ...string) string {
	t.Helper()
	return link(t, []string{"build"}, program)
}

// buildTests is build for a program that runs the tests among the files.
func buildTests(t *testing.T, files ...string) string {
	t.Helper()
	return link(t, []string{"test", "-c", "-vet=off"}, files)
}

func link(t *testing.T, goCommand, program []string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program.exe")
	args := slices.Concat(goCommand, []string{"-o", binary}, program)
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", program, err, out)
	}
	return binary
}

// run runs a program in an empty directory, and returns what it printed.
func run(t *testing.T, binary string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir = t.TempDir()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func wantInOrder(t *testing.T, out string, lines ...string) {
	t.Helper()
	rest := out
	for _, line := range lines {
		var found bool
		_, rest, found = strings.Cut(rest, line+"\n")
		if !found {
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
	wantInOrder(t, run(t, build(t, file)), `charging A-1042: {"cents":1250}`)
}

func TestOrders(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	out := run(t, build(t, "./orders"))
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

func TestReplicate(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	out := run(t, build(t, "./replicate"))
	wantInOrder(t, out, "the service starts with 0 orders", "every confirmed order was kept, and none was shipped again once that was confirmed")
}

func TestPagecache(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	out := run(t, build(t, "./pagecache"))
	wantInOrder(t, out,
		"cache /home: Welcome back",
		"== compaction kept 2 of 6",
		"replica /about: Our story (message 3)\nreplica /home: Welcome back (message 4)\nreplica /news: We moved (message 8)",
	)
	if strings.Contains(out, "/sale:") {
		t.Errorf("the deleted page came back:\n%s", out)
	}
}

func TestKilledPipelineGivesEachInputOneOutput(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	pipeline := build(t, "./pipeline")
	wantInOrder(t, run(t, pipeline), "page-2: <p>EDIT 2</p>", "page-2: <p>EDIT 5</p>", "page-2: <p>EDIT 8</p>")

	const kills, inputs = 12, 3000
	dir, random := t.TempDir(), rand.New(rand.NewPCG(4, 4))
	args := []string{"-dir", dir, "-inputs", fmt.Sprint(inputs)}
	for kill := range kills {
		// Each start prints all the outputs so far, so it is killed a little further on, or while it opens.
		lines := 1 + min(kill%3, 1)*(kill*inputs/kills/2+random.IntN(100))
		killtest.After(t, exec.CommandContext(t.Context(), pipeline, args...), lines, time.Duration(random.IntN(20_000))*time.Microsecond)
	}
	run(t, pipeline, args...)

	log, err := brock.Open(dir, brock.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	for _, topic := range log.Stats().Topics {
		if !strings.HasSuffix(topic.Name, "-DLQ") && topic.Retained != inputs {
			t.Errorf("%s holds %d messages", topic.Name, topic.Retained)
		}
	}
	pages, err := log.LookupTopic(t.Context(), "pages")
	if err != nil {
		t.Fatal(err)
	}
	next := map[string]int{"page-0": 0, "page-1": 1, "page-2": 2}
	for r, err := range pages.Read(t.Context(), brock.ReadOptions{}) {
		if want := fmt.Sprintf("<p>EDIT %d</p>", next[r.Key]); err != nil || string(r.Payload) != want {
			t.Fatalf("%s: got %s, %v; want %s", r.Key, r.Payload, err, want)
		}
		next[r.Key] += 3
	}
}

func TestMesh(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	wantInOrder(t, run(t, build(t, "./mesh")),
		"web-1 serves /sale: <h1>Half price</h1>",
		"== the outbox is compacted from 5 messages to 2, and a second replica starts",
		"web-2 serves /about: <h1>Our story</h1>\nweb-2 serves /home: <h1>Welcome back</h1>\n== both serve the same pages: true",
	)
}

// internal/e2e runs it on the brokers.
func TestOutgrow(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	wantInOrder(t, run(t, build(t, "./outgrow")), "A-1 charged on attempt 1\nA-2 charged on attempt 2\nA-3 refused: card declined")
}

// Its own package tests each of its claims.
func TestWebhooks(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	wantInOrder(t, run(t, build(t, "./webhooks")), "requests to busy: 16", "requests to flaky: 16")
}

func TestWorkers(t *testing.T) {
	testkit.SkipIfShort(t, "links a program")
	t.Parallel()
	wantInOrder(t, run(t, build(t, "./workers")),
		"killing worker-1 after 500 invoices",
		"killing the server after 1000 invoices, and starting it again",
		"each of the 1500 orders has exactly one invoice",
	)
}
