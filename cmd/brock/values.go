package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
)

const (
	day             = 24 * time.Hour
	durationExample = "a duration such as 90s, 12h or 7d"
)

// parseLimit reads "unlimited", "default", or whatever parse accepts.
func parseLimit(text string, parse func(string) (int64, bool), example string) (int64, error) {
	switch strings.ToLower(text) {
	case "unlimited":
		return brock.Unlimited, nil
	case "default":
		return 0, nil
	}
	if n, ok := parse(text); ok && n >= 0 {
		return n, nil
	}
	return 0, fmt.Errorf(`use %s, "unlimited" or "default"`, example)
}

func parseCount(text string) (int64, error) {
	return parseLimit(text, func(text string) (int64, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil
	}, "a whole number")
}

func parseSize(text string) (int64, error) {
	return parseLimit(text, func(text string) (int64, bool) {
		n, err := humanize.ParseBytes(text)
		// Commas are refused, because the parser drops them and would read 1,5GiB as 15GiB.
		return int64(n), err == nil && n <= math.MaxInt64 && !strings.Contains(text, ",")
	}, "a size such as 500MB or 1GiB")
}

func parseDuration(text string) (api.Duration, error) {
	n, err := parseLimit(text, nanosecondsIn, durationExample)
	return api.Duration(n), err
}

// parseWait reads a duration that is no limit, and so cannot be "unlimited" or "default".
func parseWait(text string) (time.Duration, error) {
	n, ok := nanosecondsIn(text)
	if !ok || n < 0 {
		return 0, errors.New("use " + durationExample)
	}
	return time.Duration(n), nil
}

// nanosecondsIn reads a duration as Go spells it, or a whole number of days.
func nanosecondsIn(text string) (int64, bool) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return int64(n) * int64(day), err == nil
	}
	d, err := time.ParseDuration(text)
	return int64(d), err == nil
}

// exactSize and exactDuration give what parseSize and parseDuration read back as the same value.
func exactSize(n int64) string {
	if short := sizeText(n); n > 0 {
		if back, err := parseSize(short); err == nil && back == n {
			return strings.Replace(short, ".0", "", 1)
		}
	}
	return limitText(n)
}

func exactDuration(d api.Duration) string {
	if days := time.Duration(d) / day; days > 0 && days <= math.MaxUint16 && time.Duration(d)%day == 0 {
		return fmt.Sprintf("%dd", days)
	}
	return d.String()
}

// idText gives the partition only where it is needed: alone, a sequence is in partition 0.
func idText(id api.ID, partitioned bool) string {
	if partitioned || id.Partition != 0 {
		return fmt.Sprintf("%d:%d", id.Partition, id.Seq)
	}
	return number(id.Seq)
}

func parseID(text string) (api.ID, error) {
	before, after, ok := strings.Cut(text, ":")
	if !ok {
		before, after = "0", text
	}
	partition, partitionErr := strconv.ParseUint(before, 10, 16)
	seq, seqErr := strconv.ParseUint(after, 10, 64)
	if partitionErr != nil || seqErr != nil {
		return api.ID{}, errors.New("use a sequence such as 12, or partition:sequence")
	}
	return api.ID{Partition: int(partition), Seq: seq}, nil
}

func timeFlag(cmd *cobra.Command, to *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*to, err = msgfile.ParseTime(text)
		return err
	})
}

// choiceFlag adds a flag whose value is one of the choices.
func choiceFlag(cmd *cobra.Command, name, usage string, choices []string, choose func(string)) {
	cmd.Flags().Func(name, usage, func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("use one of %s", strings.Join(choices, ", "))
		}
		choose(text)
		return nil
	})
	completeWith(cmd, name, choices...)
}

// positionFlags adds --seq, --time and --partition.
func positionFlags(cmd *cobra.Command, p *api.Position) {
	cmd.Flags().Uint64Var(&p.Seq, "seq", 0, "start at this `sequence`")
	timeFlag(cmd, &p.Time, "time", "start at this publish `time`, which is UTC unless it has a zone")
	cmd.Flags().IntSliceVar(&p.Partitions, "partition", nil, "only these `partitions` (default: all)")
	cmd.MarkFlagsMutuallyExclusive("seq", "time")
}

// exactlyOne makes a command need one of these flags. A switch that is set to false does not count.
func exactlyOne(cmd *cobra.Command, names ...string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		given := 0
		for _, name := range names {
			if f := cmd.Flag(name); f.Changed && (f.Value.Type() != "bool" || f.Value.String() == "true") {
				given++
			}
		}
		if last := len(names) - 1; given != 1 {
			return fmt.Errorf("give exactly one of --%s or --%s", strings.Join(names[:last], ", --"), names[last])
		}
		return nil
	}
}
