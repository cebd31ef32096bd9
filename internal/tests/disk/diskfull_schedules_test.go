package disk_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
)

func TestDueMessagesWaitOutAFullDisk(t *testing.T) {
	t.Parallel()
	for _, free := range testkit.Variants(t, []int64{datadir.Reserve / 2, 0}) {
		t.Run(fmt.Sprint(free>>20, " MiB free"), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { waitOutAFullDisk(testkit.Bubble{T: t}, free) })
		})
	}
}

func waitOutAFullDisk(t testkit.Bubble, freeWhenFull int64) {
	var book testkit.LogBook
	var free atomic.Int64
	free.Store(smallDiskBytes)
	s := testkit.OpenStore(t, brock.Options{MaintenanceInterval: brock.Unlimited, Logger: book.Logger()})
	s.Hooks = inject.Hooks{SortSchedulesAt: 4, FreeSpace: func(string) (int64, error) { return free.Load(), nil }}
	s.Reopen()
	orders := s.MustTopic("orders")
	dueIn := func(seconds int) brock.Message {
		name := fmt.Sprint(seconds)
		return brock.Message{Payload: []byte(name), Schedule: &brock.Schedule{Name: name, At: time.Now().Add(time.Duration(seconds) * time.Second)}}
	}
	// Four of these go to a run, and the rest stay in the inbox.
	testkit.Must(orders.Publish(s.Ctx, dueIn(6), dueIn(1), dueIn(4), dueIn(3), dueIn(5), dueIn(2)))
	testkit.Must(orders.Publish(s.Ctx, brock.Message{Payload: []byte("cron"), Schedule: &brock.Schedule{Name: "cron", Cron: "@every 50s"}}))
	synctest.Wait()

	free.Store(freeWhenFull)
	time.Sleep(2*time.Minute + 10*time.Second)
	testkit.WantList(t, "released while full", s.RecordsOf("orders"))
	testkit.WantEqual(t, "warnings", book.Count("scheduled messages are waiting"), 1)
	if waiting := orders.Stats().SchedulesWaiting; !strings.Contains(waiting, brock.ErrDiskFull.Error()) {
		t.Errorf("SchedulesWaiting is %q", waiting)
	}
	testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, dueIn(7))), brock.ErrDiskFull)
	testkit.WantEqual(t, "cancelled while full", testkit.Must(orders.Unschedule(s.Ctx, "4")), 1)
	testkit.WantEqual(t, "listed while full", len(testkit.Collect(t, orders.Scheduled(s.Ctx))), 6)

	free.Store(smallDiskBytes)
	time.Sleep(2 * time.Second)
	testkit.WantEqual(t, "SchedulesWaiting", orders.Stats().SchedulesWaiting, "")
	testkit.WantEqual(t, "warnings in all", book.Count("scheduled messages are waiting"), 1)
	s.Reopen()
	testkit.WantList(t, "released", testkit.PayloadsOf(s.RecordsOf("orders")), "1", "2", "3", "5", "6", "cron")
}
