package main

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// endpoints stands for the servers of four customers:
//
//   - steady accepts everything;
//   - busy answers its second request with 429 and Retry-After;
//   - flaky answers its second request with 500;
//   - dead never answers.
type endpoints struct {
	mu    sync.Mutex
	calls map[string][]call // by customer
}

// A call is a request that an endpoint has seen.
type call struct {
	event  string
	at     time.Time
	status int
}

const noAnswer = 0

func newEndpoints() *endpoints { return &endpoints{calls: map[string][]call{}} }

func (e *endpoints) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	event, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	status := e.answer(strings.TrimPrefix(r.URL.Path, "/"), string(event))
	if status == noAnswer {
		<-r.Context().Done()
		return
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
}

// answer chooses the status for a request, and notes the call.
func (e *endpoints) answer(customer, event string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	isSecond := len(e.calls[customer]) == 1
	status := http.StatusOK
	switch {
	case customer == "dead":
		status = noAnswer
	case customer == "busy" && isSecond:
		status = http.StatusTooManyRequests
	case customer == "flaky" && isSecond:
		status = http.StatusInternalServerError
	}
	e.calls[customer] = append(e.calls[customer], call{event, time.Now(), status})
	return status
}

// callsTo returns the calls that a customer has had, oldest first.
func (e *endpoints) callsTo(customer string) []call {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls[customer]
}
