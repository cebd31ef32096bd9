// Brock publishes to a store, looks into it, repairs it, and runs its triggers.
// It opens the store's directory, or goes through the process that has it open.
// Run "brock help" for the commands; docs/command.md is the reference.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/name"
)

// The exit statuses. The last two are what a shell gives for SIGINT and SIGPIPE.
const (
	exitFailed      = 1
	exitInterrupted = 130
	exitBrokenPipe  = 141
)

// app holds the flags that several commands share. One process runs one command.
type app struct {
	dir, server, tenant            string
	secretFile, keyFile            string
	namespace, topic, subscription string
	keys                           *brock.Keys // nil until the key file has been read
	json, yes                      bool
}

func main() {
	// A closed pipe becomes an error from Write, so that the store is still closed.
	signal.Ignore(syscall.SIGPIPE)
	ctx := untilSignal()
	a := new(app)
	err := a.root().ExecuteContext(ctx)
	if err == nil {
		return
	}
	if write, ok := errors.AsType[*fs.PathError](err); ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE) {
		os.Exit(exitBrokenPipe)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		note("%s", strings.ReplaceAll(oneLine(err), context.Canceled.Error(), "interrupted"))
		os.Exit(exitInterrupted)
	}
	if errors.Is(err, brock.ErrKey) && a.keyPath() == "" {
		err = fmt.Errorf("%w; name its key with --key-file", err)
	}
	note("%s", oneLine(err))
	os.Exit(exitFailed)
}

// untilSignal returns a context that the first signal ends. The second ends the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		note("stopped at once by a second signal")
		os.Exit(exitInterrupted)
	}()
	return ctx
}

func (a *app) root() *cobra.Command {
	root := group("brock", "Durable topics, subscriptions and triggers in a directory",
		a.status(),
		group("namespace", "List namespaces, and configure their topics together", a.namespaceList(), a.namespaceConfigure()),
		group("topic", "Publish to topics, read them and configure them",
			a.topicPublish(), a.topicPeek(), a.topicTail(), a.topicList(), a.topicExport(), a.topicConfigure(), a.topicCompact(), a.topicDelete()),
		group("subscription", "Create a subscription, see why it is behind, and pause, move or delete it",
			a.subscriptionCreate(), a.subscriptionList(), a.subscriptionShow(),
			a.subscriptionPause(), a.subscriptionResume(), a.subscriptionSeek(), a.subscriptionSkip(), a.subscriptionDelete()),
		group("schedule", "List and cancel the messages that wait for their time", a.scheduleList(), a.scheduleDelete()),
		group("dlq", "Search, redrive and discard dead letters", a.dlqList(), a.dlqCauses(), a.dlqRedrive(), a.dlqDiscard()),
		group("schema", "Register and list a topic's Avro schemas", a.schemaRegister(), a.schemaList()),
		group("mqtrigger", "Bind topics to HTTP functions", a.triggerCreate(), a.triggerUpdate(), a.triggerList(), a.triggerDelete()),
		group("token", "Give workers in other processes access to some topics", a.tokenCreate(), a.tokenList(), a.tokenRevoke()),
		group("replica", "Look into a replica, and check it", a.replicaList(), a.replicaVerify()),
		a.serve(), a.reap(), a.scrub(), a.verify(), a.backup(), a.restore(), a.salvage(),
	)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Example = `  export BROCK_DIR=./data
  brock topic publish --topic orders --data '{"orderId":"A-1042"}'
  brock topic peek --topic orders`
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The flags of a mistyped command are unknown too, and would hide the real mistake.
		if args := cmd.Flags().Args(); len(args) > 0 {
			return noArgs(cmd, args)
		}
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})

	flags := root.PersistentFlags()
	flags.StringVar(&a.dir, "dir", "", "the store's `directory` (or BROCK_DIR)")
	flags.StringVar(&a.server, "server", "", "the `URL` of a remote admin handler (or BROCK_SERVER)")
	flags.StringVar(&a.secretFile, "secret-file", "", "a `file` that holds the admin secret (or set BROCK_SECRET to the secret)")
	flags.StringVar(&a.keyFile, "key-file", "", "a `file` with the keys of an encrypted store, the current one first (or BROCK_KEY_FILE)")
	flags.StringVar(&a.tenant, "tenant", "", "the `tenant` of names that have none (default: the service's, or "+strconv.Quote(name.DefaultTenant)+")")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	must(root.MarkPersistentFlagDirname("dir"))

	// Cobra's own two commands would answer an unknown word with their usage, and succeed.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			refuseUnknown(cmd)
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				found, rest, err := root.Find(args)
				if err != nil {
					return err
				}
				return noArgs(found, rest)
			}
		}
	}
	refuseRepeats(root)
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(commands...)
	refuseUnknown(cmd)
	return cmd
}

// refuseUnknown makes a group runnable, without which cobra would not check its arguments.
func refuseUnknown(cmd *cobra.Command) {
	cmd.Args, cmd.SuggestionsMinimumDistance = noArgs, 2
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

func command(use, short string, run func(ctx context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: noArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not fall back to another store or subscription.
			if err := refuseEmpty(cmd, []string{"dir", "server", "secret-file", "key-file", "replica", "from", "tenant", "namespace", "subscription", "file", "key-field", "event-time-field", "cron", "schedule-name"}); err != nil {
				return err
			}
			return run(cmd.Context())
		},
	}
}

func refuseEmpty(cmd *cobra.Command, flags []string) error {
	for _, name := range flags {
		if f := cmd.Flag(name); f != nil && f.Changed && hasEmptyValue(f) {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

func hasEmptyValue(f *pflag.Flag) bool {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return slices.Contains(list.GetSlice(), "")
	}
	return f.Value.String() == ""
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	help := cmd.CommandPath() + " --help"
	if !cmd.HasSubCommands() {
		return fmt.Errorf("unexpected argument %.80q: values go after flags; see %q", args[0], help)
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %.80q; did you mean %q?", args[0], cmd.CommandPath()+" "+near[0])
	}
	return fmt.Errorf("unknown command %.80q; see %q", args[0], help)
}

// must panics on a mistake in setting up the flags. Every run of the program would meet such a mistake, so tests catch it.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
