// Package pulsar tests brock against Apache Pulsar's own clients: the Go one, and the Python one, which wraps the C++ one.
package pulsar
