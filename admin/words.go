package admin

import (
	"time"

	"github.com/dustin/go-humanize"
)

func thousands(n int64) string { return humanize.Comma(n) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return thousands(n) + " " + noun
}

// ageText moves to a larger unit only when there are at least two of it.
func ageText(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return plural(int64(max(d, 0)/time.Second), "second")
	case d < 2*time.Hour:
		return plural(int64(d/time.Minute), "minute")
	case d < 2*day:
		return plural(int64(d/time.Hour), "hour")
	}
	return plural(int64(d/day), "day")
}
