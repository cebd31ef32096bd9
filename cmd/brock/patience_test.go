package main

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

type slowTransport time.Duration

func (d slowTransport) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Duration(d))
	return &http.Response{Body: http.NoBody}, nil
}

func TestASilentServiceIsNotedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes := make(chan string, 3)
		patient := &patientTransport{note: func(format string, _ ...any) { notes <- format }}
		for i, delay := range []time.Duration{9 * time.Second, time.Minute, time.Minute} {
			patient.next = slowTransport(delay)
			resp, err := patient.RoundTrip(nil)
			must(err)
			must(resp.Body.Close())
			if want := min(i, 1); len(notes) != want {
				t.Fatalf("after request %d there are %d notes, want %d", i, len(notes), want)
			}
		}
	})
}
