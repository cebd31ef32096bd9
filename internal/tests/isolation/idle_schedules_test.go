package isolation_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// Whatever polled would run for each of its ticks in a day, and allocate. Badger's own tickers do, with or without schedules.
func TestIdleSchedulesDoNotPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testkit.OpenStore(t, testkit.ManualUpkeep)
		idleDay := func() uint64 {
			time.Sleep(time.Minute)
			return testkit.AllocatedBy(func() { time.Sleep(24 * time.Hour) })
		}
		without := idleDay()
		for i := range 20 {
			testkit.Must(s.MustTopic(fmt.Sprint("orders", i)).Publish(s.Ctx,
				brock.Message{Schedule: &brock.Schedule{At: time.Now().AddDate(0, 1, 0)}},
				brock.Message{Schedule: &brock.Schedule{Cron: "@yearly", Name: "rare"}}))
		}
		s.Reopen()
		if with := idleDay(); with > without+without/5 {
			t.Errorf("an idle day allocated %d bytes with schedules, and %d without", with, without)
		}
	})
}
