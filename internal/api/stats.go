package api

import (
	"time"

	"github.com/brock/brock"
)

// Stats answers GetStats.
type Stats struct {
	// Time is the server's, for working out ages and rates.
	Time            time.Time `json:"time"`
	Tenant          string    `json:"tenant"`
	ReadOnly        bool      `json:"readOnly"`
	MaxMessageBytes int       `json:"maxMessageBytes"`
	DiskBytes       int64     `json:"diskBytes"`
	// FreeBytes is -1 if it is not known. DiskFull is set while publishes are refused for want of space.
	FreeBytes int64  `json:"freeBytes"`
	DiskFull  string `json:"diskFull,omitempty"`
	// WaitingWrites, WriteWait and UpkeepRest are as in [brock.Stats].
	WaitingWrites int64    `json:"waitingWrites"`
	WriteWait     Duration `json:"writeWait"`
	UpkeepRest    Duration `json:"upkeepRest"`
	// UpkeepPostponed is why disk space or memory cannot be given back just now.
	UpkeepPostponed string `json:"upkeepPostponed,omitempty"`
	// RemoteConnections counts the streams, requests and HTTP consumers of workers in other processes.
	RemoteConnections int `json:"remoteConnections"`
	// Error is set once the log has stopped accepting writes.
	Error  string  `json:"error,omitempty"`
	Topics []Topic `json:"topics"`
}

// Topic is [brock.TopicStats] and the config in force.
type Topic struct {
	Name   string      `json:"name"`
	Config TopicConfig `json:"config"`
	Heads  []uint64    `json:"heads"`
	// Published is the sum of Heads.
	Published        uint64         `json:"published"`
	Retained         int64          `json:"retained"`
	RetainedBytes    int64          `json:"retainedBytes"`
	Scheduled        int64          `json:"scheduled"`
	SchedulesWaiting string         `json:"schedulesWaiting,omitempty"`
	Room             int64          `json:"room"`
	SchemaVersions   int            `json:"schemaVersions"`
	HoldsDeadLetters bool           `json:"holdsDeadLetters"`
	Subscriptions    []Subscription `json:"subscriptions"`
	// DeadLetterLists has those that failed on the topic or are kept on it. GetStats leaves it out.
	DeadLetterLists []LetterList `json:"deadLetterLists,omitempty"`
}

// Subscription is [brock.SubscriptionStats].
type Subscription struct {
	Name string `json:"name"`
	// Mode is "exclusive", "shared", "failover" or "key-shared".
	Mode            string             `json:"mode"`
	Durable         bool               `json:"durable"`
	DeadLetterTopic string             `json:"deadLetterTopic,omitempty"`
	Config          SubscriptionConfig `json:"config"`
	// State is "idle", "working", "paused", "throttled", "snoozed", "retrying", "suspect",
	// "hung", "blocked", "stalled" or "detached", and Why explains it in a sentence.
	State string `json:"state"`
	Why   string `json:"why"`
	// Harm is empty if it needs no attention. Otherwise Remedy says what to do.
	Harm   Harm   `json:"harm,omitempty"`
	Remedy string `json:"remedy,omitempty"`

	Paused        bool       `json:"paused"`
	Throttled     bool       `json:"throttled"`
	Consumers     int        `json:"consumers"`
	Backlog       int64      `json:"backlog"`
	InFlight      int64      `json:"inFlight"`
	Failing       int64      `json:"failing"`
	Snoozed       int64      `json:"snoozed"`
	Overdue       int64      `json:"overdue"`
	HeldBack      int64      `json:"heldBack"`
	Suspects      int64      `json:"suspects"`
	OldestUnacked time.Time  `json:"oldestUnacked,omitzero"`
	Gap           int64      `json:"gap"`
	DeadLetters   int64      `json:"deadLetters"`
	DeadLettered  int64      `json:"deadLettered"`
	Delivered     int64      `json:"delivered"`
	Retries       int64      `json:"retries"`
	LastFailure   Text       `json:"lastFailure,omitempty"`
	LastFailureAt time.Time  `json:"lastFailureAt,omitzero"`
	LastFailureID ID         `json:"lastFailureId,omitzero"`
	HandlerTime   *Histogram `json:"handlerTime,omitempty"`

	// RemoteCount is how many of its Consumers are in other processes, and Remote has the oldest of those. GetStats leaves both out.
	RemoteCount int              `json:"remoteCount,omitempty"`
	Remote      []RemoteConsumer `json:"remote,omitempty"`
}

// Histogram is [brock.Histogram], in seconds. It leaves out the buckets below the shortest duration and above the longest.
type Histogram struct {
	Count   int64    `json:"count"`
	Sum     float64  `json:"sum"`
	Buckets []Bucket `json:"buckets"`
}

// Bucket is [brock.Bucket], in seconds.
type Bucket struct {
	AtMost float64 `json:"atMost"`
	Count  int64   `json:"count"`
}

// HistogramOf returns the wire form, which is nil for no durations.
func HistogramOf(h brock.Histogram) *Histogram {
	if h.Count == 0 {
		return nil
	}
	wire := &Histogram{Count: h.Count, Sum: h.Sum.Seconds()}
	for i, b := range h.Buckets {
		if b.Count > 0 || i == len(h.Buckets)-1 {
			wire.Buckets = append(wire.Buckets, Bucket{b.AtMost.Seconds(), b.Count})
		}
		if b.Count == h.Count {
			break
		}
	}
	return wire
}

// Holdup is [brock.Holdup].
type Holdup struct {
	Record
	// Skippable says that it blocks an ordered subscription, and that a seek can pass over it alone.
	Skippable     bool      `json:"skippable,omitempty"`
	Oldest        bool      `json:"oldest,omitempty"`
	Redriven      bool      `json:"redriven,omitempty"`
	Attempts      int       `json:"attempts"`
	Snoozed       bool      `json:"snoozed,omitempty"`
	RetryAt       time.Time `json:"retryAt,omitzero"`
	InFlightSince time.Time `json:"inFlightSince,omitzero"`
	Suspect       bool      `json:"suspect,omitempty"`
	Behind        int64     `json:"behind"`
}

// Compacted is [brock.CompactionResult].
type Compacted struct {
	Scanned int64 `json:"scanned"`
	Kept    int64 `json:"kept"`
}

// Reaped is [brock.ReapResult].
type Reaped struct {
	Trimmed int64 `json:"trimmed"`
	Gap     int64 `json:"gap"`
}
