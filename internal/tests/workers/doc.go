// Package workers tests clients in other processes: package remote, the HTTP routes, tokens and limits.
// Most of its tests have a network in memory and a fake clock. internal/e2e runs the conformance suite over TLS.
package workers
