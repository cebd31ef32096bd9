// Package bridge gives the module's other packages the few things of the root package that are not in its API.
//
// The root package sets these variables as it is initialized. Their types cannot be written here, as it imports this package.
package bridge

// OpenAsGuest is a func(dir string, opts brock.Options, stay Stay) (*brock.Log, error). It is brock.Open for a program that
// visits another's store: it keeps the stored DefaultTopic, so that it never trims what the owner means to keep.
var OpenAsGuest any

// A Stay says how long a guest keeps a store open.
type Stay int

const (
	// Brief releases no scheduled message, so that one which is overdue can still be cancelled.
	Brief Stay = iota
	// Lasting takes the owner's place.
	Lasting
)

// AllowExtend is a func(d *brock.Delivery, e attempt.Extender). It gives a back end's delivery what its Extend calls.
var AllowExtend any

// DBOf is a func(*brock.Log) *commit.DB, for package replica.
var DBOf any

// KeyringOf is a func(*brock.Keys) (*crypt.Keyring, error), for package replica.
var KeyringOf any

// GatewayOf is a func(*brock.Log) *gateway.Gateway, for the servers of clients in other processes.
var GatewayOf any

// These convert between the public types and the engine's, for those servers and their clients.
var (
	Incoming     any // func(*brock.Message) ingest.Message
	StoredConfig any // func(brock.SubscriptionConfig) state.SubscriptionConfig
	PublicConfig any // func(topic, name string, cfg state.SubscriptionConfig) brock.SubscriptionConfig
	PublicRecord any // func(reader.Record) brock.Record
)
