package main

import (
	"bufio"
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// All that the command prints goes through this file, and so through visible or a jsonGuard.

// say prints a line of the result.
func say(format string, args ...any) error {
	_, err := fmt.Println(visible(fmt.Sprintf(format, args...)))
	return err
}

func sayLines(lines []string) error {
	for _, line := range lines {
		if err := say("%s", line); err != nil {
			return err
		}
	}
	return nil
}

// note prints a line that is no part of the result.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "brock:", visible(fmt.Sprintf(format, args...)))
}

// newLogger's handler quotes any text that is not printable.
func newLogger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

const jsonIndent = "  "

func printJSON[T any](document T) error {
	e := api.NewEncoder(&jsonGuard{to: os.Stdout})
	e.SetIndent("", jsonIndent)
	return e.Encode(document)
}

func printJSONLine[T any](item T) error {
	return api.NewEncoder(&jsonGuard{to: os.Stdout}).Encode(item)
}

// report prints what a command did: the result under --json, and otherwise the sentence.
func (a *app) report(result any, format string, args ...any) error {
	if a.json {
		return printJSON(result)
	}
	return say(format, args...)
}

// affected is the result of a command that has nothing to tell but what it acted on.
type affected struct {
	Topic        string `json:"topic,omitempty"`
	Subscription string `json:"subscription,omitempty"`
	Namespace    string `json:"namespace,omitempty"`
	Trigger      string `json:"trigger,omitempty"`
	Token        string `json:"token,omitempty"`
	Dir          string `json:"dir,omitempty"`
}

// A table lines up its rows when it is printed. An empty cell is a dash.
type table struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
	held    int // bytes of the rows that are not printed yet
}

func newTable(header ...string) *table {
	out := bufio.NewWriter(os.Stdout)
	t := &table{out: out, columns: tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)}
	t.row(header...)
	return t
}

func (t *table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(visible(cell), "-")
	}
	n, _ := fmt.Fprintln(t.columns, strings.Join(shown, "\t")) // out keeps the error for print
	t.held += n
}

func (t *table) print() error {
	t.held = 0
	return cmp.Or(t.columns.Flush(), t.out.Flush())
}

// longTable is how many bytes of rows printIfLong lets a table hold.
const longTable = 1 << 20

// printIfLong is for a table that may not fit in memory. The rows that follow are lined up anew.
func (t *table) printIfLong() error {
	if t.held < longTable {
		return nil
	}
	return t.print()
}

type integer interface{ ~int | ~int64 | ~uint64 }

func number[N integer](n N) string { return fmt.Sprint(n) }

func plural[N integer](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func limitText(n int64) string {
	if n == brock.Unlimited {
		return "unlimited"
	}
	return strconv.FormatInt(n, 10)
}

func sizeText(bytes int64) string {
	return strings.ReplaceAll(humanize.IBytes(uint64(max(bytes, 0))), " ", "")
}

// age gives a duration in one unit. It moves to a larger unit only when there are at least two of that unit.
func age(then, now time.Time) string {
	switch d := max(now.Sub(then), 0); {
	case then.IsZero():
		return ""
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}
