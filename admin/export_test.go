package admin

import (
	"maps"
	"net/http"
	"slices"

	"github.com/brock/brock/internal/api"
)

// Routes lists what a handler serves, so that a test of every route cannot miss a new one.
func Routes(h http.Handler) []api.Route { return slices.Collect(maps.Keys(h.(*server).routes)) }

// Params lists the query parameters that a route takes.
func Params(h http.Handler, route api.Route) []string { return h.(*server).routes[route].params }
