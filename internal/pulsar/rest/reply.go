package rest

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
)

// plainText is a result that is not sent as JSON.
type plainText string

// statuses are those that Pulsar has for the same trouble. Set-up scripts count on 409 for what exists already.
var statuses = []struct {
	kind   error
	status int
}{
	{mapping.ErrLeftOut, http.StatusNotImplemented},
	{fault.ErrUnauthorized, http.StatusUnauthorized},
	{fault.ErrForbidden, http.StatusForbidden},
	{fault.ErrNotFound, http.StatusNotFound},
	{fault.ErrBusy, http.StatusConflict},
	{fault.ErrInvalid, http.StatusPreconditionFailed},
	{fault.ErrClosed, http.StatusServiceUnavailable},
}

func statusOf(err error) int {
	for _, known := range statuses {
		if errors.Is(err, known.kind) {
			return known.status
		}
	}
	return http.StatusInternalServerError
}

// reply ignores a failure to write, since that leaves nobody to tell.
func reply(w http.ResponseWriter, result any, err error) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	status := http.StatusOK
	if err != nil {
		status, result = statusOf(err), map[string]string{"reason": err.Error()}
	}
	switch result := result.(type) {
	case nil:
		w.WriteHeader(http.StatusNoContent)
	case plainText:
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, string(result))
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(result)
	}
}
