package brock_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/brock/brock"
)

func tablePairs(table *brock.Table) string {
	var records []brock.Record
	for key, r := range table.All() {
		r.Key = key
		records = append(records, r)
	}
	return pairsOf(records...)
}

func (s *store) wantSynced(table *brock.Table, want string) {
	s.tb.Helper()
	check(s.tb, table.Sync(s.ctx))
	wantEqual(s.tb, "table", tablePairs(table), want)
}

// watchSteps returns a function that takes one step of a Watch.
func watchSteps(ctx context.Context, tb testing.TB, table *brock.Table) func() (string, error) {
	tb.Helper()
	next, stop := iter.Pull2(table.Watch(ctx))
	tb.Cleanup(stop)
	return func() (string, error) {
		r, err, _ := next()
		return pairsOf(r), err
	}
}

func TestOpenTableHoldsTheWinnerThroughout(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		table := must(s.configure("pages", brock.TopicConfig{Partitions: 3, Compaction: compactionOn}).Table(s.ctx))
		for _, step := range []struct{ script, want string }{
			{"k=x@20", "k=x"},
			{"C", "k=x"},
			{"k=y@10", "k=x"},
			{"C reap", "k=x"},
			{"k=tie@20 hello=1@1 a=@1 =keyless", "a= hello=1 k=tie"},
			{"k=nil@30 a=nil@0.5", "a= hello=1"},
			{"C reap k=late@25", "a= hello=1"},
			{"k=back@40", "a= hello=1 k=back"},
		} {
			s.play("pages", step.script)
			s.wantSynced(table, step.want)
		}
		wantEqual(t, "Len", table.Len(), 3)
	})
}

func TestTableGetReturnsACopyOfTheWinningRecord(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		must(pages.Publish(s.ctx, brock.Message{Key: "k", Payload: []byte("x"), Properties: map[string]string{"p": "1"}}))
		s.play("pages", "gone=1@1 gone=nil@2")
		table := must(pages.Table(s.ctx))
		for range 2 {
			r, ok := table.Get("k")
			if !ok {
				t.Fatal("the table has not caught up")
			}
			wantEqual(t, "record", r, s.recordsOf("pages")[0])
			r.Payload[0], r.Properties["p"] = 'y', "2"
		}
		for _, key := range []string{"gone", "unknown", ""} {
			if r, ok := table.Get(key); ok {
				t.Errorf("Get(%q) found %+v", key, r)
			}
		}
	})
}

func TestTableAllIsASnapshot(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		table := must(s.compactedPages(0).Table(s.ctx))
		s.play("pages", "b=1@1 a=1@1")
		check(t, table.Sync(s.ctx))
		var seen []brock.Record
		for _, r := range table.All() {
			seen = append(seen, r)
			s.play("pages", "b=nil@2 c=1@1")
			s.wantSynced(table, "a=1 c=1")
		}
		wantEqual(t, "seen", pairsOf(seen...), "a=1 b=1")
	})
}

func TestTableForgetsATombstoneWhenItsTopicDoes(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		table := must(s.compactedPages(time.Second).Table(s.ctx))
		s.play("pages", "k=x@10 k=nil@20 C k=early@5")
		s.wantSynced(table, "")
		time.Sleep(time.Second)
		s.play("pages", "C k=late@5")
		s.wantSynced(table, "k=late")
		s.wantCompacted("pages", "k=late")
	})
}

func TestTableOfAPlainTopicStartsFromWhatIsRetained(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.play("orders", "a=1@1 b=1@1")
		s.visit(billingConfig(brock.Exclusive), 1)
		s.wantReap(1, 0)
		table := must(s.topic("orders").Table(s.ctx))
		s.visit(billingConfig(brock.Exclusive), 1)
		s.wantReap(1, 0)
		s.wantSynced(table, "b=1")
	})
}

func TestWatchYieldsTheValuesAndThenOnlyRealChanges(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		s.play("pages", "b=1@5 a=1@5 gone=1@1 gone=nil@2")
		next := watchSteps(s.ctx, t, must(pages.Table(s.ctx)))
		for _, step := range []struct{ script, want string }{
			{"", "a=1"},
			{"", "b=1"},
			{"a=loser@1 unknown=nil@1 gone=nil@3 =keyless C a=2@6", "a=2"},
			{"b=nil@6", "b=nil"},
			{"b=late@2 b=back@7", "b=back"},
		} {
			s.play("pages", step.script)
			wantEqual(t, "after "+step.script, must(next()), step.want)
		}
	})
}

func TestSlowWatchGetsOnlyTheNewestChangeOfEachKey(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		pages := s.compactedPages(0)
		s.play("pages", "a=1@1")
		table := must(pages.Table(s.ctx))
		next := watchSteps(s.ctx, t, table)
		wantEqual(t, "first", must(next()), "a=1")
		s.play("pages", "a=2@2 a=3@3 b=1@1 b=2@2")
		s.wantSynced(table, "a=3 b=2")
		wantList(t, "changes", []string{must(next()), must(next())}, "a=3", "b=2")
	})
}

func TestWatchEndsWithItsContext(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		table := must(s.compactedPages(0).Table(s.ctx))
		ctx, cancel := context.WithCancel(s.ctx)
		done := inBackground(func() error { return lastError(table.Watch(ctx)) })
		cancel()
		wantError(t, <-done, context.Canceled)
		wantError(t, errorOf(s.topic("pages").Table(ctx)), context.Canceled)
		s.play("pages", "a=1@1")
		s.wantSynced(table, "a=1")
	})
}

func TestStoppedTableSaysWhyAndKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stop func(*store, *brock.Table) error
		want error
	}{
		"table closed":  {func(_ *store, table *brock.Table) error { return table.Close() }, brock.ErrClosed},
		"log closed":    {func(s *store, _ *brock.Table) error { return s.Close() }, brock.ErrClosed},
		"topic deleted": {func(s *store, _ *brock.Table) error { return s.DeleteTopic(s.ctx, "pages") }, brock.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			byHand(t, func(t bubble, s *store) {
				pages := s.compactedPages(0)
				s.play("pages", "a=1@1")
				table := must(pages.Table(s.ctx))
				watching := inBackground(func() error { return lastError(table.Watch(s.ctx)) })
				check(t, c.stop(s, table))
				wantError(t, <-watching, c.want)
				wantError(t, table.Sync(s.ctx), c.want)
				wantError(t, lastError(table.Watch(s.ctx)), c.want)
				check(t, table.Close())
				wantEqual(t, "table", tablePairs(table), "a=1")
			})
		})
	}
}
