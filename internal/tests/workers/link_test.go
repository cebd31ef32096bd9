package workers

// These are about what may lie between a client and the store, or happen to the store while the client is away.

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestAFollowerNoticesARestoreEvenIfTheTopicHasGrownPastIt(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		follower := testkit.Must(m.Follow(s.Ctx, "pages", func(brock.Record) {}))
		s.Publish("pages", "a")
		var backup bytes.Buffer
		testkit.Check(t, s.Backup(s.Ctx, &backup))
		s.restart()
		s.Publish("pages", "lost")
		testkit.Check(t, follower.Sync(s.Ctx))

		m.die()
		testkit.Check(t, s.Close())
		s.Path = filepath.Join(t.TempDir(), "restored")
		testkit.Check(t, brock.Restore(s.Ctx, &backup, s.Path))
		s.Open()
		s.serve()
		s.Publish("pages", "b", "c")
		m.Down.Store(false)
		testkit.WantError(t, follower.Sync(s.Ctx), brock.ErrNotFound, "restored")
	})
}

// A slowConn reads 10,000 bytes a second.
type slowConn struct {
	net.Conn
	open  context.Context
	close context.CancelFunc
}

func (c *slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 1000)])
	select {
	case <-time.After(time.Duration(n) * time.Second / 10_000):
	case <-c.open.Done():
	}
	return n, err
}

func (c *slowConn) Close() error {
	c.close()
	return c.Conn.Close()
}

func TestASlowLinkIsNotTakenForASilentOne(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		m.http.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := m.Dial(ctx, network, address)
			slow := &slowConn{Conn: conn}
			slow.open, slow.close = context.WithCancel(context.Background())
			return slow, err
		}
		m.run(testkit.BillingConfig(brock.Shared), testkit.AlwaysAck)
		s.Publish("orders", strings.Repeat("x", 400_000))
		pass(50 * time.Second)
		stats := s.stats()
		testkit.WantList(t, "deliveries, the backlog and dead letters", []int64{stats.Delivered, stats.Backlog, stats.DeadLetters}, 1, 0, 0)
	})
}

type opaqueWriter struct{ http.ResponseWriter }

type unwrappingWriter struct{ http.ResponseWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestWhatIsInTheWayOfAWebSocketIsNamed(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		inner := *s.handler.Load()
		connectThrough := func(middleware http.HandlerFunc) error {
			s.serve()
			m := s.worker()
			s.handler.Store(new(http.Handler(middleware)))
			return testkit.ErrorOf(m.Publisher(within(t, time.Minute), "orders"))
		}
		testkit.WantError(t, connectThrough(func(w http.ResponseWriter, r *http.Request) {
			inner.ServeHTTP(opaqueWriter{w}, r)
		}), brock.ErrInvalid, "Unwrap")
		testkit.WantEqual(t, "warnings of the server", s.book.Count("Unwrap"), 1)
		testkit.WantError(t, connectThrough(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Connection", "close")
			inner.ServeHTTP(w, r)
		}), brock.ErrInvalid, "Upgrade and Connection")
		testkit.WantError(t, connectThrough(func(w http.ResponseWriter, r *http.Request) {
			r.ProtoMinor = 0
			inner.ServeHTTP(w, r)
		}), brock.ErrInvalid, "HTTP/1.1")
		testkit.Check(t, connectThrough(func(w http.ResponseWriter, r *http.Request) { inner.ServeHTTP(unwrappingWriter{w}, r) }))
	})
}
