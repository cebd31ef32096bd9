// Bench runs brock beside embedded NATS JetStream, goqite on SQLite and a plain
// file, and prints medians and ratios as a Markdown table. It needs an otherwise idle machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

type settings struct {
	rounds int
	round  time.Duration
	only   string
	dir    string
	beside string
	// chunk is how many messages go into a backlog at a time.
	chunk int
}

func main() {
	s := settings{chunk: 1_000_000}
	flag.IntVar(&s.rounds, "rounds", 3, "rounds per system")
	flag.DurationVar(&s.round, "round", 3*time.Second, "the least that a round measures for")
	flag.StringVar(&s.only, "only", "", "run the workloads that match this regular expression")
	flag.StringVar(&s.beside, "beside", "", "compare only with the systems that match this regular expression")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a directory on the disk to measure")
	flag.Parse()
	if err := s.run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s settings) run(ctx context.Context, out io.Writer) error {
	only, err := regexp.Compile(s.only)
	if err != nil {
		return err
	}
	beside, err := regexp.Compile(s.beside)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, "| Workload | brock | Beside | Theirs | Ratio (range) |\n|---|--:|---|--:|--:|\n"); err != nil {
		return err
	}
	for _, w := range workloads {
		if !only.MatchString(w.name) {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(w.contenders[1:]), func(c contender) bool { return !beside.MatchString(c.name) })
		w.contenders = slices.Concat(w.contenders[:1], others)
		// The systems take turns, so that a slow spell of the machine falls on all of them.
		results := make([][]float64, len(w.contenders))
		for range s.rounds {
			for i, c := range w.contenders {
				result, err := s.measure(ctx, c, w.measure)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", w.name, c.name, err)
				}
				results[i] = append(results[i], result)
			}
		}
		if _, err := io.WriteString(out, w.rows(results)); err != nil {
			return err
		}
	}
	return nil
}

func (s settings) measure(ctx context.Context, c contender, m measure) (result float64, err error) {
	dir, err := os.MkdirTemp(s.dir, "brock-bench-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	debug.FreeOSMemory()
	sys, err := c.open(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, sys.close()) }()
	return m(ctx, s, sys)
}

// rows compares the first contender with each of the others, round by round.
func (w workload) rows(results [][]float64) string {
	var b strings.Builder
	name, ours := w.name, w.format(median(results[0]))
	for i, theirs := range results[1:] {
		ratios := make([]float64, len(theirs))
		for round := range ratios {
			ratios[round] = results[0][round] / theirs[round]
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %.2f (%.2f–%.2f) |\n",
			name, ours, w.contenders[i+1].name, w.format(median(theirs)), median(ratios), slices.Min(ratios), slices.Max(ratios))
		name, ours = "", ""
	}
	return b.String()
}

func (w workload) format(v float64) string {
	if v < 100 {
		return fmt.Sprintf("%.2f%s", v, w.unit)
	}
	return fmt.Sprintf("%.0f%s", v, w.unit)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
