package brock_test

import (
	"bytes"
	"iter"
	"runtime"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock"
)

func TestLargestMessageIsStoredAndDeadLettered(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true, MaxMessageBytes: brock.Unlimited})
	sub := s.subscribe(billingConfig(brock.Shared))
	payload := bytes.Repeat(megabyte.Payload, 32)
	wantError(t, errorOf(s.topic("orders").Publish(s.ctx, brock.Message{Payload: append(payload, 0)})), brock.ErrTooLarge)
	must(s.topic("orders").Publish(s.ctx, brock.Message{Payload: payload}))
	check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.Permanent(errDeclined)))
	s.reopen()
	records, letters := s.recordsOf("orders"), collect(t, s.topic("orders").DeadLetters(s.ctx, "billing"))
	if len(records) != 1 || len(letters) != 1 || !bytes.Equal(records[0].Payload, payload) || !bytes.Equal(letters[0].Payload, payload) {
		t.Errorf("got %d messages and %d dead letters, or their payloads differ", len(records), len(letters))
	}
}

func TestPausedReadDoesNotHoldBackReclaiming(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
	s.publishMegabytes("kept", 2)
	s.publishMegabytes("unwanted", 24)
	s.reopen()
	next, stop := iter.Pull2(s.topic("kept").Read(s.ctx, brock.ReadOptions{}))
	defer stop()
	_, err, _ := next()
	check(t, err)
	before := s.Stats().DiskBytes
	check(t, s.DeleteTopic(s.ctx, "unwanted"))
	must(s.Reap(s.ctx))
	if after := s.Stats().DiskBytes; after > before-20<<20 {
		t.Errorf("disk use went from %d to %d", before, after)
	}
	r, err, _ := next()
	check(t, err)
	wantEqual(t, "the read goes on", bytes.Equal(r.Payload, megabyte.Payload), true)
}

// Badger's DropPrefix refuses commits that run beside it, or deadlocks with them.
func TestReclaimingAlongsideCommits(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{MaintenanceInterval: brock.Unlimited})
	s.hooks.CheckpointAt = 256
	s.reopen()
	kept, stop, published := s.topic("kept"), make(chan struct{}), 0
	var publisher errgroup.Group
	publisher.Go(func() error {
		for ; ; published++ {
			select {
			case <-stop:
				return nil
			default:
			}
			if _, err := kept.Publish(s.ctx, brock.Message{Payload: megabyte.Payload[:256]}); err != nil {
				return err
			}

		}
	})
	for range 2 {
		s.publishMegabytes("unwanted", 20)
		s.settleDisk()
		check(t, s.DeleteTopic(s.ctx, "unwanted"))
		check(t, errorOf(s.Reap(s.ctx)))
	}
	close(stop)
	check(t, publisher.Wait())
	s.reopen()
	wantEqual(t, "messages", len(s.recordsOf("kept")), published)
}

func TestDiskBytesCountsRealBlocks(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs a file system that is known to keep files sparse")
	}
	s := openStore(t, brock.Options{})
	empty := s.Stats().DiskBytes
	if empty > 32<<20 { // Badger's files alone claim 89 MiB
		t.Errorf("an empty store takes %d bytes", empty)
	}
	s.publishMegabytes("bulk", 2)
	if grown := s.Stats().DiskBytes - empty; grown < 2<<20-128<<10 { // the journal had some room already
		t.Errorf("2 MiB took %d bytes", grown)
	}
}
