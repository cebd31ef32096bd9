package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/bridge"
)

const (
	// lockWait is how long another short command may hold the store before this one gives up.
	lockWait = 3 * time.Second
	lockPoll = 20 * time.Millisecond
)

var errNoStore = errors.New("there is no store")

// access is what a command may do in order to reach the store.
type access int

const (
	existing access = iota // the store must be there, and is only read
	sharing                // the same, for a command that goes on when another process takes the store
	changing               // it must be there, and may be written
	creating               // it is made if it is missing
)

// A session is a connection to the store. It looks the same to a command whether the store is local or remote.
type session struct {
	*api.Client
	// local is nil unless this process opened the store.
	local *localStore

	app *app
	how access
}

// with runs f in a session, and reports a failure to close it too.
func (a *app) with(ctx context.Context, how access, f func(*session) error) error {
	s := &session{app: a, how: how}
	if err := s.connect(ctx); err != nil {
		return err
	}
	if s.local == nil {
		s.Transport = &patientTransport{next: s.Transport, note: note}
	}
	err := f(s)
	return errors.Join(err, s.close())
}

func (s *session) close() error {
	if s.Client != nil {
		(&http.Client{Transport: s.Transport}).CloseIdleConnections()
	}
	local := s.local
	s.Client, s.local = nil, nil
	if local == nil {
		return nil
	}
	return local.close()
}

// reconnect finds the store anew. After an error the session may only be reconnected or closed.
func (s *session) reconnect(ctx context.Context) error {
	if err := s.close(); err != nil {
		return err
	}
	return s.connect(ctx)
}

// isOutdated reports whether a writer has come since this process opened the store read-only.
func (s *session) isOutdated() bool {
	return s.local != nil && errors.Is(s.local.log.Stats().Err, brock.ErrLocked)
}

// onTopic returns a command's body, which gets a session and the name that the flags give.
func (a *app) onTopic(how access, f func(ctx context.Context, s *session, topic string) error) func(context.Context) error {
	return func(ctx context.Context) error {
		topic, err := a.topicName()
		if err != nil {
			return err
		}
		return a.with(ctx, how, func(s *session) error { return f(ctx, s, topic) })
	}
}

func (s *session) connect(ctx context.Context) (err error) {
	a := s.app
	if a.server != "" && a.dir != "" {
		return errors.New("give --dir or --server, not both")
	}
	if server := cmp.Or(a.server, os.Getenv("BROCK_SERVER")); server != "" && a.dir == "" {
		s.Client, err = a.remote(server)
		return err
	}
	dir, err := a.directory()
	if err != nil {
		return fmt.Errorf("%w, or --server or BROCK_SERVER for a remote one", err)
	}
	if err := a.loadKeys(); err != nil {
		return err
	}
	if s.how != creating {
		if _, err := os.Stat(filepath.Join(dir, "FORMAT")); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w in %s: it has no FORMAT file", errNoStore, dir)
		} else if err != nil {
			return err
		}
	}

	log, err := openUnlessServed(ctx, dir, s.how.options(a.tenant, a.keys), bridge.Brief)
	if err != nil {
		return err
	}
	if log == nil {
		s.Client = clientOver("", func(ctx context.Context) (net.Conn, error) { return api.DialSocket(ctx, dir) })
		return nil
	}
	s.Client, s.local, err = serveLocally(ctx, log)
	return err
}

func (how access) options(tenant string, keys *brock.Keys) brock.Options {
	level := slog.LevelWarn
	if how == sharing {
		level = slog.LevelError // the Log would warn of each writer that comes
	}
	return brock.Options{
		Keys:                keys,
		Tenant:              tenant,
		ReadOnly:            how == existing || how == sharing,
		MustExist:           how != creating,
		MaintenanceInterval: brock.Unlimited,
		Logger:              newLogger(level),
	}
}

func (a *app) directory() (string, error) {
	if a.server != "" {
		return "", errors.New("this command works on a directory, not through a server: give --dir")
	}
	dir := cmp.Or(a.dir, os.Getenv("BROCK_DIR"))
	if dir == "" {
		return "", errors.New("there is no default directory: name the store with --dir or BROCK_DIR")
	}
	return dir, nil
}

// openUnlessServed returns a nil Log if the process that has the store answers on its socket.
func openUnlessServed(ctx context.Context, dir string, opts brock.Options, stay bridge.Stay) (*brock.Log, error) {
	for deadline := time.Now().Add(lockWait); !socketAnswers(ctx, dir); {
		if !opts.ReadOnly {
			if err := becomeOwner(dir); err != nil {
				return nil, err
			}
		}
		log, err := openAsGuest(dir, opts, stay)
		if !errors.Is(err, brock.ErrLocked) {
			return log, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w; it does not answer on its %s, so wait for it to end, "+
				"or if it is a service, have it call admin.ServeSocket(ctx, log, admin.Options{})", err, api.SocketName)
		}
		if err := pause(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func socketAnswers(ctx context.Context, dir string) bool {
	conn, err := api.DialSocket(ctx, dir)
	return err == nil && conn.Close() == nil
}

func clientOver(secret string, dial func(context.Context) (net.Conn, error)) *api.Client {
	return &api.Client{Base: "http://localhost", Secret: secret, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}
}

func (a *app) remote(server string) (*api.Client, error) {
	if u, ok := httpURL(server); !ok || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("the server must be a URL such as http://%s, with no user or query", defaultListen)
	}
	secret, err := a.givenSecret()
	if err != nil {
		return nil, err
	} else if secret == "" {
		return nil, errors.New("a server needs its secret: set BROCK_SECRET or give --secret-file")
	}
	return &api.Client{Base: server, Secret: secret, Transport: http.DefaultTransport}, nil
}

func httpURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// openAsGuest is brock.Open that goes by the DefaultTopic of the service that owns the store.
func openAsGuest(dir string, opts brock.Options, stay bridge.Stay) (*brock.Log, error) {
	return bridge.OpenAsGuest.(func(string, brock.Options, bridge.Stay) (*brock.Log, error))(dir, opts, stay)
}
