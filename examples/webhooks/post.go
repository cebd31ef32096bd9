package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// A poster makes the HTTP calls. Each customer's endpoint is a path beneath baseURL.
type poster struct {
	client  *http.Client
	baseURL string
}

// A busyError is an answer of 429 that says when to come back.
type busyError struct{ retryAfter time.Duration }

func (e busyError) Error() string { return fmt.Sprint("the endpoint is busy for ", e.retryAfter) }

func (p poster) post(ctx context.Context, customer string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.baseURL+"/"+customer, bytes.NewReader(body))
	if err != nil {
		return err
	}
	// A client follows most redirects with a GET that has no body, whose 200 would ack an event that nobody got.
	client := *p.client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	wait := parseRetryAfter(response.Header.Get("Retry-After"))
	switch {
	case response.StatusCode == http.StatusTooManyRequests && wait > 0:
		return busyError{wait}
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s answered %d", customer, response.StatusCode)
	}
	return nil
}

// parseRetryAfter reads a number of seconds or a date, and returns 0 for anything else.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
