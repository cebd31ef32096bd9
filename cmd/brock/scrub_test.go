package main

import (
	"bytes"
	"testing"

	"github.com/brock/brock/internal/testkit"
)

func TestScrubErasesADeletedTopic(t *testing.T) {
	u := newUser(t)
	isOnDisk := func() (found bool) {
		for _, f := range testkit.ImageOf(t, u.path("erased")) {
			found = found || bytes.Contains(f.Data, []byte("sesame"))
		}
		return found
	}
	u.ok("topic publish -t kept --data intact --dir erased")
	u.ok("topic publish -t orders --data sesame --dir erased")
	u.ok("topic delete -t orders --yes --dir erased")
	testkit.WantEqual(t, "on disk after the delete", isOnDisk(), true)
	u.mentions("nothing that was deleted is left", "scrub --dir erased")
	testkit.WantEqual(t, "on disk after the scrub", isOnDisk(), false)
	u.mentions("intact", "topic peek -t kept --dir erased")
}
