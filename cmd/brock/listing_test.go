package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brock/brock/internal/golden"
)

func TestFlagsMatchTheirListing(t *testing.T) {
	var lines []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, strings.TrimSuffix(cmd.CommandPath()+" --"+f.Name+" -"+f.Shorthand, " -"))
		})
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(new(app).root())
	golden.Listing(t, "../../api/command.txt", lines)
}
