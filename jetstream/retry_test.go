package jetstream

import (
	"testing"

	js "github.com/nats-io/nats.go/jetstream"
)

func TestOnlyAnOutageIsWaitedOut(t *testing.T) {
	for answer, want := range map[js.APIError]bool{
		{Code: 500, ErrorCode: 10118, Description: "stream is offline"}:                                     true,
		{Code: 500, ErrorCode: 10119, Description: "consumer is offline"}:                                   true,
		{Code: 400, ErrorCode: 10005, Description: "no suitable peers for placement, peer offline"}:         true,
		{Code: 503, ErrorCode: 10008, Description: "JetStream system temporarily unavailable"}:              true,
		{Code: 400, ErrorCode: 10005, Description: "no suitable peers for placement"}:                       false,
		{Code: 400, ErrorCode: 10005, Description: "no suitable peers for placement, insufficient storage"}: false,
		{Code: 503, ErrorCode: 10077, Description: "maximum messages exceeded"}:                             false,
		{Code: 404, ErrorCode: 10059, Description: "stream not found"}:                                      false,
	} {
		if got := passing(translate(&answer)); got != want {
			t.Errorf("%q is waited out: %v", answer.Description, got)
		}
	}
}
