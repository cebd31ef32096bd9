package main

import (
	"context"
	"strconv"
)

// A system is one topic of a product under test.
type system interface {
	// publish returns once every payload is confirmed.
	publish(ctx context.Context, payloads [][]byte) error
	// subscribe makes a durable subscription.
	subscribe(ctx context.Context, name string, how consumption) (consumer, error)
	close() error
}

// A consumption says how a subscription is consumed.
type consumption struct {
	workers int // more than one share the messages
	batch   int // how many messages a handler gets at once, if the system has such handlers
	ahead   int // how many messages a Pulsar client fetches ahead, or 0 for its default
}

// A consumer handles and acks n messages, and returns once the system has taken the acks.
type consumer func(ctx context.Context, n int, handle func(payload []byte)) error

// A dress is what each message has besides its payload.
type dress struct{ key, properties bool }

// keys are those that the messages of a batch take in turn.
var keys = func() (keys [1000]string) {
	for i := range keys {
		keys[i] = "customer-" + strconv.Itoa(i)
	}
	return keys
}()

var properties = map[string]string{"Region": "eu-west", "Request": "4bf92f3577b34da6"}

type contender struct {
	name string
	open func(ctx context.Context, dir string) (system, error)
}

type measure func(context.Context, settings, system) (float64, error)

type workload struct {
	name       string
	unit       string
	measure    measure
	contenders []contender // brock first
}

var (
	synced     = contender{"brock", brockSetup{}.open}
	noSync     = contender{"brock NoSync", brockSetup{noSync: true}.open}
	syncAlways = contender{"JetStream SyncAlways", jetStreamSetup{syncAlways: true}.open}
	unsynced   = contender{"JetStream unsynced", jetStreamSetup{}.open}
	sqlite     = contender{"goqite", openGoqite}
	file       = contender{"Plain file", openFile}

	overTCP       = contender{"", openRemote}
	syncAlwaysTCP = contender{syncAlways.name + ", over TCP", jetStreamSetup{syncAlways: true, overTCP: true}.open}
	unsyncedTCP   = contender{unsynced.name + ", over TCP", jetStreamSetup{overTCP: true}.open}
	pulsarClient  = contender{"", openPulsar}
	embedded      = contender{"brock, embedded", synced.open}

	withDeadline = contender{"", brockSetup{deadline: true}.open}
	oneByOne     = contender{"", brockSetup{async: true}.open}
	keyShared    = contender{"", brockSetup{dress: dress{key: true}, keyShared: true}.open}
	dressed      = contender{"", brockSetup{dress: dress{key: true, properties: true}}.open}
	bare         = contender{"brock, payloads only", synced.open}
	keyedPeer    = contender{unsynced.name, jetStreamSetup{dress: dress{key: true}}.open}
	dressedPeer  = contender{unsynced.name, jetStreamSetup{dress: dress{key: true, properties: true}}.open}
)

var (
	ordered   = consumption{workers: 1}
	shared    = consumption{workers: 4}
	inBatches = consumption{workers: 1, batch: 500}
)

var workloads = []workload{
	{"Synced, 1 publisher", "/s", publishRate(1, 1, 256), []contender{synced, syncAlways, file, sqlite}},
	{"Synced, 1 publisher with a deadline", "/s", publishRate(1, 1, 256), []contender{withDeadline, {"brock, no deadline", synced.open}}},
	{"Synced, 64 publishers", "/s", publishRate(64, 1, 256), []contender{synced, syncAlways, unsynced, file, sqlite}},
	{"Synced, batches of 100", "/s", publishRate(1, 100, 256), []contender{synced, syncAlways, unsynced, file, sqlite}},
	{"Synced, 1 goroutine with PublishAsync", "/s", publishRate(1, 100, 256), []contender{oneByOne, {"brock, batches of 100", synced.open}}},
	{"Synced, 8 publishers, 16 KiB", "/s", publishRate(8, 1, 16<<10), []contender{synced, syncAlways, file}},
	{"Synced, 8 publishers, 1 MiB", "/s", publishRate(8, 1, 1<<20), []contender{synced, syncAlways, file}},
	{"NoSync, 1 publisher", "/s", publishRate(1, 1, 256), []contender{noSync, unsynced}},
	{"Run, 1 ordered worker", "/s", consumeRate(1, ordered), []contender{synced, unsynced}},
	{"Run, Shared with 4", "/s", consumeRate(1, shared), []contender{synced, unsynced}},
	{"Run, KeyShared with 4", "/s", consumeRate(1, shared), []contender{keyShared, keyedPeer, {"brock, Shared", synced.open}}},
	{"Run, with a key and 2 properties", "/s", consumeRate(1, ordered), []contender{dressed, dressedPeer, bare}},
	{"RunBatch of 500", "/s", consumeRate(1, inBatches), []contender{synced, unsynced}},
	{"RunBatch, with a key and 2 properties", "/s", consumeRate(1, inBatches), []contender{dressed, dressedPeer, bare}},
	{"Fan-out to 16 subscriptions", "/s", consumeRate(16, ordered), []contender{synced, unsynced}},
	{"Remote, synced, 1 publisher", "/s", publishRate(1, 1, 256), []contender{overTCP, syncAlwaysTCP, embedded}},
	{"Remote, synced, 64 publishers", "/s", publishRate(64, 1, 256), []contender{overTCP, syncAlwaysTCP, unsyncedTCP, embedded}},
	{"Remote, 1 ordered worker", "/s", consumeRate(1, ordered), []contender{overTCP, unsyncedTCP, embedded}},
	{"Remote, Shared with 4", "/s", consumeRate(1, shared), []contender{overTCP, unsyncedTCP, embedded}},
	{"Pulsar's Go client, synced, batches of 1,000", "/s", publishRate(1, 1000, 256), []contender{pulsarClient, embedded}},
	{"Pulsar's Go client, 1 consumer", "/s", consumeRate(1, ordered), []contender{pulsarClient, embedded}},
	{"Pulsar's Go client, 1 consumer with a queue of 5,000", "/s", consumeRate(1, consumption{workers: 1, ahead: 5000}), []contender{pulsarClient, embedded}},
	{"Allocations per message in Run", "", consumeAllocations(ordered), []contender{synced, unsynced}},
	{"Publish to handler at 500/s, p99", " ms", deliveryLatency, []contender{synced, file}},
	{"Publish at 500/s during upkeep, p99", " ms", publishLatency, []contender{{"", openBusyBrock}, {"brock, quiet", synced.open}}},
	{"Passes of upkeep beside those publishes", "/s", upkeepRate, []contender{{"", openBusyBrock}, {"brock, no publishes", openUnusedBrock}}},
	{"Bytes written per payload byte, batches of 100", "", bytesWritten(1, 100, 256), []contender{synced, syncAlways, file}},
	{"Bytes written per payload byte, 1 MiB", "", bytesWritten(8, 1, 1<<20), []contender{synced, syncAlways, file}},
}
