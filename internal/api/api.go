// Package api is the admin protocol: its routes, its JSON and its signatures, with
// the client that the command uses. Package admin serves it, and docs/admin-api.md describes it.
package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

// SocketName is the admin socket's name in a store's directory.
const SocketName = "admin.sock"

const (
	// MaxPublishBody leaves room for the largest Publish in base64. Text that JSON must escape may need smaller batches.
	MaxPublishBody = limit.RequestBytes
	// MaxBody bounds every other request. It fits the largest schema.
	MaxBody = 4 << 20
	// MaxPeek is the most messages that a peek gives.
	MaxPeek = 1000
)

// A Route is a method and a path below the place where the handler is mounted.
// Names go in the query, since a topic's has slashes.
type Route struct{ Method, Path string }

// The routes.
var (
	GetStats           = Route{http.MethodGet, "/api/stats"}
	GetOverview        = Route{http.MethodGet, "/api/overview"}
	Namespaces         = Route{http.MethodGet, "/api/namespaces"}
	GetNamespace       = Route{http.MethodGet, "/api/namespace"}
	UpdateNamespace    = Route{http.MethodPatch, "/api/namespace"}
	GetTopic           = Route{http.MethodGet, "/api/topic"}
	ConfigureTopic     = Route{http.MethodPut, "/api/topic"}
	UpdateTopic        = Route{http.MethodPatch, "/api/topic"}
	DeleteTopic        = Route{http.MethodDelete, "/api/topic"}
	Compact            = Route{http.MethodPost, "/api/compact"}
	Publish            = Route{http.MethodPost, "/api/messages"}
	Read               = Route{http.MethodGet, "/api/messages"}
	Peek               = Route{http.MethodGet, "/api/peek"}
	Tail               = Route{http.MethodGet, "/api/tail"}
	Schedules          = Route{http.MethodGet, "/api/schedules"}
	Unschedule         = Route{http.MethodPost, "/api/unschedule"}
	CreateSubscription = Route{http.MethodPost, "/api/subscription"}
	Pause              = Route{http.MethodPost, "/api/pause"}
	Resume             = Route{http.MethodPost, "/api/resume"}
	Seek               = Route{http.MethodPost, "/api/seek"}
	DeleteSubscription = Route{http.MethodDelete, "/api/subscription"}
	Holdups            = Route{http.MethodGet, "/api/holdups"}
	DeadLetters        = Route{http.MethodGet, "/api/dead-letters"}
	Causes             = Route{http.MethodGet, "/api/dead-letter-causes"}
	Redrive            = Route{http.MethodPost, "/api/redrive"}
	Discard            = Route{http.MethodPost, "/api/discard"}
	Schemas            = Route{http.MethodGet, "/api/schemas"}
	RegisterSchema     = Route{http.MethodPost, "/api/schemas"}
	Reap               = Route{http.MethodPost, "/api/reap"}
	Scrub              = Route{http.MethodPost, "/api/scrub"}
	Verify             = Route{http.MethodGet, "/api/verify"}
	Backup             = Route{http.MethodGet, "/api/backup"}
	Triggers           = Route{http.MethodGet, "/api/triggers"}
	CreateTrigger      = Route{http.MethodPost, "/api/triggers"}
	UpdateTrigger      = Route{http.MethodPatch, "/api/triggers"}
	DeleteTrigger      = Route{http.MethodDelete, "/api/triggers"}
	Tokens             = Route{http.MethodGet, "/api/tokens"}
	CreateToken        = Route{http.MethodPost, "/api/tokens"}
	RevokeToken        = Route{http.MethodDelete, "/api/tokens"}
	Receive            = Route{http.MethodPost, "/api/receive"}
	Ack                = Route{http.MethodPost, "/api/ack"}
	Nack               = Route{http.MethodPost, "/api/nack"}
	Snooze             = Route{http.MethodPost, "/api/snooze"}
	Extend             = Route{http.MethodPost, "/api/extend"}
	Stream             = Route{http.MethodGet, "/api/stream"}
	Metrics            = Route{http.MethodGet, "/metrics"}
)

// IsForWorkers reports whether a token opens the route.
func (r Route) IsForWorkers() bool {
	return slices.Contains([]Route{Publish, Receive, Ack, Nack, Snooze, Extend, Stream}, r)
}

// Changes reports whether the route can change the store.
func (r Route) Changes() bool { return r.Method != http.MethodGet || r == Stream }

// BackupTrailer ends a backup with "ok", or with an [Error] as JSON.
const BackupTrailer = "Brock-Result"

// A Frame is one line of a streamed response. A stream ends with Done or Error, so a cut one shows.
type Frame[T any] struct {
	Item     *T        `json:"item,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	Error    *Error    `json:"error,omitempty"`
	Done     bool      `json:"done,omitempty"`
}

// Progress is [brock.Progress].
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// The errors that the protocol adds to brock's.
var (
	ErrUnauthorized = fault.ErrUnauthorized
	ErrForbidden    = fault.ErrForbidden
)

// Error is an error on the wire.
type Error = fault.CodedError

var statuses = map[string]int{
	"unauthorized": http.StatusUnauthorized,
	"forbidden":    http.StatusForbidden,
	"read-only":    http.StatusForbidden,
	"not-found":    http.StatusNotFound,
	"too-large":    http.StatusRequestEntityTooLarge,
	"schema":       http.StatusUnprocessableEntity,
	"invalid":      http.StatusBadRequest,
	"busy":         http.StatusConflict,
	"backlog-full": http.StatusTooManyRequests,
	"disk-full":    http.StatusInsufficientStorage,
	"closed":       http.StatusServiceUnavailable,
}

// ErrorOf returns the wire form of err, and its HTTP status.
func ErrorOf(err error) (*Error, int) {
	coded := fault.Coded(err)
	return coded, cmp.Or(statuses[coded.Code], http.StatusInternalServerError)
}
