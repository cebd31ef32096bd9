package limit

import "time"

// These bound what clients in other processes may cost.
const (
	// Connections is how many streams, HTTP requests of workers and HTTP consumers a store has at once.
	Connections = 4096
	// Sockets is how many one listener has open. It keeps clients that send nothing from using up the
	// descriptors that the store needs. It is above Connections, so that a client past that is told why.
	Sockets = 2 * Connections
	// TokenConnections is how many of those one token may have, so that it cannot keep the others out.
	TokenConnections = 2048
	// TokenBytes is how much of one token's requests may be in memory, on their way in or waiting to be stored.
	TokenBytes = 256 << 20
	// RequestBytes is the largest frame or body. It leaves room for the encoding of the largest commit.
	RequestBytes = 2 * CommitBytes

	// RemoteWorkers is the most Workers of a consumer in another process.
	RemoteWorkers = 1024
	// Credit is the most messages that a worker may ask for at once. It gets no more once they have CreditBytes.
	Credit      = 1000
	CreditBytes = 1 << 20
	// PolledLeases is how many messages an HTTP consumer may have unsettled. It gets no more once they have PolledBytes.
	PolledLeases = 10_000
	PolledBytes  = 32 << 20

	// UnconfirmedCalls is how many calls a client may have sent and not had answered.
	UnconfirmedCalls = 1024
	// Senders is how many remote publishers a topic remembers, each until SenderLife after its last call.
	Senders    = 100_000
	SenderLife = 6 * time.Hour

	// TokenHandles is how many producers and consumers of single partitions the clients of one token may have.
	TokenHandles = 20_000
	// NumberGaps is how many gaps a topic remembers in the numbers of a sender's messages. Beyond that it takes the older half for stored.
	NumberGaps = 20_000
	// ForeignSchemaBytes is the most that a topic keeps of schemas that are not Avro.
	ForeignSchemaBytes = 1 << 20
	// WindowBytes is how much may be on its way to the consumers of single partitions that share a connection.
	WindowBytes = 4 << 20
	// Lookahead and LookaheadBytes bound the messages of a partition that wait for a Key_Shared consumer with no permits.
	Lookahead      = 20_000
	LookaheadBytes = 16 << 20

	// Tokens is the most that a store has, and TokenTopics the most patterns that one has for each right.
	Tokens      = 10_000
	TokenTopics = 100
)
