// Package pulsarwire tests package pulsar frame by frame, for what real clients hide or never do.
// Its client shares no code with the server, and has a network in memory and a fake clock. internal/e2e has the real clients.
package pulsarwire
