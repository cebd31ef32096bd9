package replica_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

// A pipe that nobody writes to stands in for a mount that hangs.
func TestADirectoryThatHangsHeedsTheContext(t *testing.T) {
	testkit.SkipIfShort(t, "waits 5 s for the call")
	t.Parallel()
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	testkit.Check(t, syscall.Mkfifo(pipe, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- testkit.ErrorOf(replica.Dir(dir).Read(ctx, "pipe")) }()
	writer := testkit.Must(os.OpenFile(pipe, os.O_WRONLY, 0)) // which returns once the read has begun
	cancel()
	testkit.WantError(t, <-result, context.Canceled)
	testkit.Check(t, writer.Close())
}
