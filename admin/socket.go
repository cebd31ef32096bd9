package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// shutdownGrace is how long a shutdown waits for requests. It needs a limit, because a tail never ends.
const shutdownGrace = 2 * time.Second

// ServeSocket serves what [NewHandler] does on admin.sock in the Log's directory,
// where the brock command looks for it. Only the process's own user can connect,
// and needs no secret. On Windows the directory's access list decides that.
//
// It blocks until ctx ends, gives requests and workers two seconds to finish, removes the
// socket and returns nil. If the socket is being served already, it returns [brock.ErrBusy].
// For a read-only Log it returns [brock.ErrReadOnly].
func ServeSocket(ctx context.Context, log *brock.Log, opts Options) error {
	if ctx == nil {
		return invalid("the context is nil")
	}
	ctx, stopStreams := context.WithCancel(ctx)
	defer stopStreams()
	handler, err := newServer(ctx, log, opts, nil)
	if err != nil {
		return err
	}
	if err := log.Stats().Err; errors.Is(err, brock.ErrClosed) || errors.Is(err, brock.ErrReadOnly) {
		return err // The directory is not this Log's to write in, and another process may have opened it.
	}
	path := filepath.Join(log.Dir(), api.SocketName)
	if conn, err := api.DialSocket(ctx, log.Dir()); err == nil {
		return errors.Join(fmt.Errorf("%w: %s is being served already", brock.ErrBusy, path), conn.Close())
	}
	listener, own, err := listen(ctx, path)
	if err != nil {
		return fmt.Errorf("brock: serving the admin socket: %w", err)
	}

	logger := cmp.Or(log.Options().Logger, slog.Default())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelError)}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
		defer func() { <-failed }() //nolint:errcheck // it is http.ErrServerClosed
	}
	// Remove the socket only if it is still ours. If the Log was closed first, another process may have replaced it.
	if now, statErr := os.Stat(path); statErr == nil && os.SameFile(own, now) {
		err = errors.Join(err, os.Remove(path))
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		err = errors.Join(err, server.Close())
	}
	stopStreams()
	handler.streams.Lock()   // The server does not wait for the connections that have become streams.
	handler.streams.Unlock() //nolint:staticcheck // it is only to wait
	return err
}

// listen makes the socket in a private directory and then moves it to path, over
// any that a crash has left. So it is never open to others, whatever the umask.
func listen(ctx context.Context, path string) (listener net.Listener, file os.FileInfo, err error) {
	private := filepath.Join(filepath.Dir(path), "admin.new")
	draft := filepath.Join(private, "s")
	if err := errors.Join(os.RemoveAll(private), os.Mkdir(private, 0o700)); err != nil {
		return nil, nil, err
	}
	defer func() { _ = os.RemoveAll(private) }() // If this fails, the next call removes the directory.
	if err := api.AtSocket(draft, func(address string) (err error) {
		listener, err = new(net.ListenConfig).Listen(ctx, "unix", address)
		return err
	}); err != nil {
		return nil, nil, err
	}
	if unix, ok := listener.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false) // The socket is about to move, so Close would unlink the wrong path.
	}
	if err = os.Chmod(draft, 0o600); err == nil {
		err = os.Rename(draft, path)
	}
	if err == nil {
		file, err = os.Stat(path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, file, nil
}
