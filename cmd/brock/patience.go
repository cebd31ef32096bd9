package main

import (
	"net/http"
	"sync"
	"time"
)

// silenceNotedAfter is how long a service may take to begin its answer before the user is told.
const silenceNotedAfter = 10 * time.Second

// A patientTransport says once that a service is silent. It goes on waiting, since a reap or a large redrive may take that long.
type patientTransport struct {
	next http.RoundTripper
	note func(format string, args ...any)
	once sync.Once
}

func (t *patientTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	timer := time.AfterFunc(silenceNotedAfter, func() {
		t.once.Do(func() { t.note("the service has not answered for %v; it may be busy or frozen", silenceNotedAfter) })
	})
	defer timer.Stop()
	return t.next.RoundTrip(r)
}

func (t *patientTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}
