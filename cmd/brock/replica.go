package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/msgfile"
	"github.com/brock/brock/replica"
	"github.com/brock/brock/replica/s3"
)

const replicaHelp = `

A replica's URL is s3://bucket/prefix, or a directory as a path or a file:// URL. A
bucket's credentials come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and
AWS_SESSION_TOKEN, and from nowhere else.`

// replicaFlags say where a replica is. None takes a credential, since other users can see flags.
type replicaFlags struct{ url, endpoint, region string }

func (f *replicaFlags) add(cmd *cobra.Command, name, usage string) {
	cmd.Flags().StringVar(&f.url, name, "", usage)
	cmd.Flags().StringVar(&f.endpoint, "s3-endpoint", "", "the `URL` of a service other than Amazon S3 (or AWS_ENDPOINT_URL)")
	cmd.Flags().StringVar(&f.region, "s3-region", "", "the bucket's `region` (or AWS_REGION)")
}

func (f *replicaFlags) target() (replica.Target, error) {
	if !strings.Contains(f.url, "://") {
		return replica.Dir(f.url), nil
	}
	// The errors do not quote the URL, which may have a password in it.
	u, err := url.Parse(f.url)
	switch {
	case err != nil || u.User != nil || u.RawQuery != "" || u.Fragment != "":
	case u.Scheme == "s3":
		return s3.New(s3.Options{Bucket: u.Host, Prefix: u.Path, Endpoint: f.endpoint, Region: f.region}.WithEnv())
	case u.Scheme == "file" && u.Host == "":
		return replica.Dir(u.Path), nil
	}
	return nil, errors.New("a replica is s3://bucket/prefix, file:///path or a path, with no user and no query")
}

// onReplica returns a command that reads the replica which --from names.
func onReplica(name, short string, run func(context.Context, replica.Target) error) *cobra.Command {
	var from replicaFlags
	cmd := command(name, short, func(ctx context.Context) error {
		target, err := from.target()
		if err != nil {
			return err
		}
		return run(ctx, target)
	})
	cmd.Long = short + "." + replicaHelp
	from.add(cmd, "from", "the replica's `URL`")
	must(cmd.MarkFlagRequired("from"))
	return cmd
}

func (a *app) replicaList() *cobra.Command {
	type span struct {
		From          time.Time `json:"from"`
		To            time.Time `json:"to"`
		Snapshots     int       `json:"snapshots"`
		SnapshotBytes int64     `json:"snapshotBytes"`
	}
	return onReplica("list", "List the times that a replica can be restored to", func(ctx context.Context, target replica.Target) error {
		found, err := replica.List(ctx, target)
		if err != nil {
			return err
		}
		spans, table := []span{}, newTable("FROM", "LAST UPLOAD", "SNAPSHOTS", "NEWEST SNAPSHOT")
		for _, s := range found {
			spans = append(spans, span(s))
			table.row(msgfile.FormatTime(s.From), msgfile.FormatTime(s.To), number(s.Snapshots), sizeText(s.SnapshotBytes))
		}
		if a.json || len(spans) == 0 {
			return a.report(spans, "%s has no snapshot of a store", target)
		}
		return table.print()
	})
}

func (a *app) replicaVerify() *cobra.Command {
	return onReplica("verify", "Read a whole replica and check it", func(ctx context.Context, target replica.Target) error {
		if err := a.loadKeys(); err != nil {
			return err
		}
		progress := newMeter("verifying")
		err := replica.Verify(progress.watch(ctx), target, a.keys)
		progress.clear()
		if err != nil {
			return err
		}
		return a.report(map[string]bool{"ok": true}, "the replica is whole")
	})
}

func (a *app) restoreReplica(ctx context.Context, from *replicaFlags, dir string, opts replica.RestoreOptions) error {
	target, err := from.target()
	if err != nil {
		return err
	}
	if err := becomeOwner(dir); err != nil {
		return err
	}
	progress := newMeter("restoring")
	opts.Keys = a.keys
	report, err := replica.Restore(progress.watch(ctx), target, dir, opts)
	progress.clear()
	if damage, isDamage := errors.AsType[*replica.DamageError](err); isDamage && !damage.Until.IsZero() {
		return fmt.Errorf("%w; to accept that, give it as --at", err)
	}
	if err != nil {
		return err
	}
	for _, object := range report.Damaged {
		note("the object %s is missing or damaged, so an older snapshot was used; nothing is lost by that", object)
	}
	if report.Behind {
		note("the store had made later commits, which the replica did not get")
	}
	result := struct {
		Dir      string    `json:"dir"`
		Restored bool      `json:"restored"`
		Time     time.Time `json:"time,omitzero"`
		Behind   bool      `json:"behind,omitempty"`
		Damaged  []string  `json:"damaged,omitempty"`
	}{dir, report.Restored, report.Time, report.Behind, report.Damaged}
	switch {
	case report.Restored:
		return a.report(result, "restored the store in %s as it was at %s", dir, msgfile.FormatTime(report.Time))
	case report.Existed:
		return a.report(result, "%s has a store already", dir)
	}
	return a.report(result, "%s has nothing to restore, so the store will start empty", target)
}

// replication is what "brock serve" does with --replica.
type replication struct {
	replicaFlags
	config replica.Config
}

func (r *replication) addFlags(cmd *cobra.Command) {
	r.add(cmd, "replica", "ship every commit to the replica at this `URL`")
	cmd.Flags().Func("replica-keep", "the `duration` for which a restore can go back (default 3d)", func(text string) (err error) {
		r.config.Keep, err = parseWait(text)
		if err == nil && r.config.Keep < time.Minute {
			return errors.New("it must be at least a minute")
		}
		return err
	})
}

// check comes before the store is opened. An empty store that the replica then refused would keep "restore --if-missing" from ever restoring.
func (r *replication) check(ctx context.Context, dir string) (err error) {
	if r.url == "" {
		if r.replicaFlags != (replicaFlags{}) || r.config.Keep != 0 {
			return errors.New("--replica-keep, --s3-endpoint and --s3-region need --replica")
		}
		return nil
	}
	if r.config.To, err = r.target(); err != nil {
		return err
	}
	if exists, err := datadir.HoldsStore(dir); exists || err != nil {
		return err
	}
	spans, err := replica.List(ctx, r.config.To)
	if len(spans) > 0 {
		return fmt.Errorf(`%s has no store, and %s holds one; run "brock restore --from" first, or choose an empty replica`, dir, r.config.To)
	}
	return err
}

// claim returns the job that replicates, if there is to be one.
func (r *replication) claim(ctx context.Context, log *brock.Log) ([]job, error) {
	if r.config.To == nil {
		return nil, nil
	}
	replicator, err := replica.New(ctx, log, r.config)
	if err != nil {
		return nil, err
	}
	return []job{replicator.Run}, nil
}
