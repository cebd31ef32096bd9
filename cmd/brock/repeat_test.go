package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// valuePairs has two different values for each kind of flag.
var valuePairs = [][2]string{
	{"1", "2"}, {"true", "false"}, {"1s", "2s"}, {"1h", "2h"}, {"2024-03-05", "2024-03-06"}, {"a=1", "b=2"}, {"backward", "forward"}, {"raw", "lines"}, {"s", "ms"},
	{"deflate", "snappy"}, {"jsonl", "avro"},
}

// parsed gives a flag each of the values on a new command tree, and returns that flag.
func parsed(path []string, name string, values ...string) (*pflag.Flag, error) {
	cmd, _, err := new(app).root().Find(path)
	must(err)
	var args []string
	for _, value := range values {
		args = append(args, "--"+name+"="+value)
	}
	return cmd.Flag(name), cmd.ParseFlags(args)
}

func checkRepeating(t *testing.T, path []string, name string) {
	t.Helper()
	i := slices.IndexFunc(valuePairs, func(pair [2]string) bool {
		_, firstErr := parsed(path, name, pair[0], pair[0])
		_, secondErr := parsed(path, name, pair[1], pair[1])
		return firstErr == nil && secondErr == nil
	})
	if i < 0 {
		t.Errorf("%s --%s refuses the same value twice, or valuePairs has none for it", path, name)
		return
	}
	pair := valuePairs[i]
	f, err := parsed(path, name, pair[0], pair[1])
	list, isSlice := f.Value.(pflag.SliceValue)
	switch {
	case isSlice && (err != nil || !slices.Equal(list.GetSlice(), pair[:])):
		t.Errorf("%s --%s holds %s after %q: %v", path, name, f.Value, pair, err)
	case addsUp(f) && err != nil:
		t.Errorf("%s --%s refuses %q: %v", path, name, pair, err)
	case !addsUp(f) && (err == nil || !strings.Contains(err.Error(), "--"+name) || !strings.Contains(err.Error(), "takes one value")):
		t.Errorf("%s --%s gave %v for %q", path, name, err, pair)
	}
}

func TestEveryRepeatedFlagAddsUpOrIsRefused(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { checkRepeating(t, strings.Fields(cmd.CommandPath())[1:], f.Name) })
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(new(app).root())
}

func TestRepeatedFlags(t *testing.T) {
	u := newUser(t)
	u.fails(`"--data" flag: it takes one value, and was already given "1"`, "topic publish -t a --data 1 --data 2")
	u.fails(`already given "here"`, "--dir here topic publish -t a --data 1 --dir there")
	u.fails(`already has the value "1"`, "topic publish -t a --data 1 --property p=1 --property p=2")
	u.hasNothingAt(u.dir)
	u.ok("topic publish -t a --topic a --data 1 --property p=1 --property q=2 --property p=1")
	u.prints(`{"properties":{"p":"1","q":"2"},"payload":1}`, "topic export -t a")
}
