// Package seaweed tests replication against a real S3 server, SeaweedFS, which the tests start on loopback.
package seaweed
