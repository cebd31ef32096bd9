// Package remote runs code that was written for [brock.Publisher], [brock.Subscriber] and [brock.Handler]
// on a Log that another process holds: a service that serves package admin, or "brock serve".
// A [Client] has the methods of the brokers' clients, so it is also a back end for packages trigger and streamx.
//
// # What stays the same
//
// A Publish is atomic, and durable on return. An ack and its emits are one commit. Every mode and every field of a
// [brock.SubscriptionConfig] and a [brock.Message] works as on the Log, and errors match the same sentinels.
//
// # What differs from the Log
//
// The connection can be lost. The client then connects again for as long as it takes, and logs that once.
// A Publish waits meanwhile, and is stored once however often it has to be sent. Running handlers are cancelled
// and their messages come again, so a handler that ignores its context may overlap the next attempt.
// A NonDurable subscription ends with its connection, and starts anew.
//
// A worker whose handler is quick takes many messages at once, and acks them together. So a crash repeats up to 200 ms
// of its work, and a pause takes as long to reach it.
//
// docs/remote.md has the tokens, the limits and the protocol.
package remote
