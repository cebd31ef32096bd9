package recur_test

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata" // so that the test needs no zone files

	"github.com/brock/brock/internal/recur"
)

func TestTurns(t *testing.T) {
	for _, c := range []struct {
		name, spec, after string
		want              []string
	}{
		{"UTC by default", "30 2 * * *", "2026-03-28T02:30", []string{"2026-03-29T02:30"}},
		{"any spacing", " CRON_TZ=Asia/Kolkata\t@daily ", "2026-01-01T00:00", []string{"2026-01-01T18:30"}},
		{"a leap day", "0 0 29 2 *", "2026-01-01T00:00", []string{"2028-02-29T00:00", "2032-02-29T00:00"}},
		{"a gap east of UTC", "CRON_TZ=Europe/Berlin 30 2 * * *", "2026-03-28T02:00", []string{"2026-03-29T01:00", "2026-03-30T00:30"}},
		{"a gap west of UTC", "CRON_TZ=America/New_York 30 2 * * *", "2026-03-07T08:00", []string{"2026-03-08T07:00", "2026-03-09T06:30"}},
		{"many turns in a gap", "CRON_TZ=Europe/Berlin */20 * * * *", "2026-03-29T00:30", []string{"2026-03-29T00:40", "2026-03-29T01:00", "2026-03-29T01:20"}},
		{"a gap at midnight", "CRON_TZ=America/Santiago @daily", "2026-09-05T12:00", []string{"2026-09-06T04:00", "2026-09-07T03:00"}},
		{"a repeat east of UTC", "CRON_TZ=Europe/Berlin 30 2 * * *", "2026-10-24T12:00", []string{"2026-10-25T00:30", "2026-10-26T01:30"}},
		{"a repeat west of UTC", "CRON_TZ=America/New_York 30 1 * * *", "2026-10-31T12:00", []string{"2026-11-01T05:30", "2026-11-02T06:30"}},
		{"from within a repeat", "CRON_TZ=Europe/Berlin 30 2 * * *", "2026-10-25T01:10", []string{"2026-10-26T01:30"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			const layout = "2006-01-02T15:04"
			rule, err := recur.Parse(c.spec)
			if err != nil {
				t.Fatal(err)
			}
			turn, err := time.Parse(layout, c.after)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for range c.want {
				turn = rule.Next(turn, turn)
				got = append(got, turn.UTC().Format(layout))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
