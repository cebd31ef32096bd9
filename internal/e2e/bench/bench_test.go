package main

import (
	"strings"
	"testing"
	"time"
)

// This checks that every system does every workload. It says nothing about speed.
func TestEveryWorkloadRuns(t *testing.T) {
	var out strings.Builder
	if err := (settings{rounds: 1, round: 20 * time.Millisecond, dir: t.TempDir(), chunk: 100}).run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, w := range workloads {
		if !strings.Contains(out.String(), "| "+w.name+" | ") || strings.Contains(out.String(), "| "+w.name+" | 0.00/s") {
			t.Errorf("no result for %q in:\n%s", w.name, &out)
		}
	}
}
