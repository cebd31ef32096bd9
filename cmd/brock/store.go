package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/replica"
)

func (a *app) reap() *cobra.Command {
	return command("reap", "Apply each topic's retention once", func(ctx context.Context) error {
		return a.with(ctx, changing, func(s *session) error {
			result, err := s.Reap(ctx)
			if err != nil {
				return err
			}
			return a.report(result, "trimmed %s; stalled subscriptions lost %d", plural(result.Trimmed, "message"), result.Gap)
		})
	})
}

func (a *app) scrub() *cobra.Command {
	return command("scrub", "Reap, and remove all that has been deleted from the store's files", func(ctx context.Context) error {
		err := a.with(ctx, changing, func(s *session) error {
			progress := newMeter("scrubbing")
			defer progress.clear()
			return s.Scrub(ctx, progress.bytes)
		})
		if err != nil {
			return err
		}
		return a.report(map[string]bool{"ok": true}, "nothing that was deleted is left in the store's files; backups still have it, and so does a replica until its objects expire")
	})
}

func (a *app) verify() *cobra.Command {
	return command("verify", "Read the whole store and check it", func(ctx context.Context) error {
		err := a.with(ctx, existing, func(s *session) error {
			progress := newMeter("verifying")
			defer progress.clear()
			return s.Verify(ctx, progress.bytes)
		})
		if errors.Is(err, brock.ErrCorrupt) {
			return fmt.Errorf(`%w; restore a backup, or copy what is readable with "brock salvage"`, err)
		} else if err != nil {
			return err
		}
		return a.report(map[string]bool{"ok": true}, "the store is whole")
	})
}

func (a *app) backup() *cobra.Command {
	var to destination
	cmd := command("backup", "Write a backup of the whole store, while it goes on working", func(ctx context.Context) error {
		if to.isTerminal() {
			return errors.New("a backup is not text; give --output, or redirect stdout")
		}
		out := meteredWriter{meter: newMeter("backing up")}
		err := a.with(ctx, existing, func(s *session) error {
			defer out.meter.clear()
			return to.write(func(w io.Writer) error {
				out.to = w
				return s.Backup(ctx, &out)
			})
		})
		if err != nil || to.path == standard {
			return err
		}
		result := struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{to.path, out.written}
		return a.report(result, "wrote a backup of %s to %s", sizeText(out.written), to.path)
	})
	to.flags(cmd)
	return cmd
}

func (a *app) restore() *cobra.Command {
	var path string
	var from replicaFlags
	var opts replica.RestoreOptions
	cmd := command("restore", "Make a store in --dir, which must be missing or empty, from a backup or a replica", func(ctx context.Context) error {
		dir, err := a.directory()
		if err != nil {
			return err
		}
		if err := a.loadKeys(); err != nil {
			return err
		}
		if from.url != "" {
			return a.restoreReplica(ctx, &from, dir, opts)
		}
		f, err := openInput(path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		if err := becomeOwner(dir); err != nil {
			return err
		}
		progress := newMeter("restoring")
		backup := interruptible(ctx, f)
		err = brock.Options{Keys: a.keys}.Restore(progress.watch(ctx), backup, dir)
		progress.clear()
		if err != nil {
			return err
		}
		return a.report(affected{Dir: dir}, "restored the store in %s", dir)
	})
	cmd.Flags().StringVarP(&path, "file", "f", "", "the backup `file`, or - for stdin")
	cmd.Long = cmd.Short + "." + replicaHelp
	from.add(cmd, "from", "the replica's `URL`")
	timeFlag(cmd, &opts.At, "at", "leave out what the replica has from after this `time`, which is UTC unless it has a zone")
	cmd.Flags().BoolVar(&opts.IfMissing, "if-missing", false, "do nothing if --dir has a store, or if the replica has none yet")
	exactlyOne(cmd, "file", "from")
	for _, name := range []string{"at", "if-missing", "s3-endpoint", "s3-region"} {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	return cmd
}

func (a *app) salvage() *cobra.Command {
	var to string
	cmd := command("salvage", "Copy all that is readable of the damaged store in --dir to a new one", func(ctx context.Context) error {
		from, err := a.directory()
		if err != nil {
			return err
		}
		if err := a.loadKeys(); err != nil {
			return err
		}
		if err := becomeOwner(to); err != nil {
			return err
		}
		progress := newMeter("salvaging")
		found, err := brock.Options{Keys: a.keys}.Salvage(progress.watch(ctx), from, to)
		progress.clear()
		if err != nil {
			return err
		}
		if err := a.printSalvage(to, found); err != nil || len(found.Lost)+len(found.Problems) == 0 {
			return err
		}
		return fmt.Errorf("the store in %s is ready, but lacks what is listed", to)
	})
	cmd.Flags().StringVar(&to, "to", "", "the new store's `directory`, which must be missing or empty")
	must(cmd.MarkFlagRequired("to"))
	must(cmd.MarkFlagDirname("to"))
	return cmd
}

func (a *app) printSalvage(dir string, found brock.SalvageReport) error {
	type lostRange struct {
		Topic        string `json:"topic"`
		Partition    int    `json:"partition"`
		Subscription string `json:"subscription,omitempty"`
		From         uint64 `json:"from"`
		To           uint64 `json:"to"`
	}
	result := struct {
		Dir      string      `json:"dir"`
		Lost     []lostRange `json:"lost"`
		Problems []string    `json:"problems"`
	}{dir, []lostRange{}, append([]string{}, found.Problems...)}
	for _, l := range found.Lost {
		result.Lost = append(result.Lost, lostRange(l))
	}
	if a.json || len(found.Lost)+len(found.Problems) == 0 {
		return a.report(result, "copied the store to %s; nothing was lost", dir)
	}

	out := newTable("LOST FROM", "WHAT")
	for _, l := range found.Lost {
		what := fmt.Sprintf("messages %s to %d", idText(api.ID{Partition: l.Partition, Seq: l.From}, false), l.To)
		if l.Subscription != "" {
			what = fmt.Sprintf("redriven messages %d to %d of subscription %s", l.From, l.To, l.Subscription)
		}
		out.row(l.Topic, what)
	}
	for _, problem := range found.Problems {
		out.row("", problem)
	}
	return out.print()
}
