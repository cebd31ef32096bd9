package api

import "time"

// Stats answers GetStats.
type Stats struct {
	// Time is the server's, for working out ages and rates.
	Time            time.Time `json:"time"`
	Tenant          string    `json:"tenant"`
	ReadOnly        bool      `json:"readOnly"`
	MaxMessageBytes int       `json:"maxMessageBytes"`
	DiskBytes       int64     `json:"diskBytes"`
	// WaitingWrites, WriteWait and UpkeepRest are as in [brock.Stats].
	WaitingWrites int64    `json:"waitingWrites"`
	WriteWait     Duration `json:"writeWait"`
	UpkeepRest    Duration `json:"upkeepRest"`
	// UpkeepPostponed is why disk space or memory cannot be given back just now.
	UpkeepPostponed string `json:"upkeepPostponed,omitempty"`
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
	// "blocked", "stalled" or "detached", and Why explains it in a sentence.
	State string `json:"state"`
	Why   string `json:"why"`

	Paused        bool      `json:"paused"`
	Throttled     bool      `json:"throttled"`
	Consumers     int       `json:"consumers"`
	Backlog       int64     `json:"backlog"`
	InFlight      int64     `json:"inFlight"`
	Failing       int64     `json:"failing"`
	Snoozed       int64     `json:"snoozed"`
	HeldBack      int64     `json:"heldBack"`
	Suspects      int64     `json:"suspects"`
	OldestUnacked time.Time `json:"oldestUnacked,omitzero"`
	Gap           int64     `json:"gap"`
	DeadLetters   int64     `json:"deadLetters"`
	DeadLettered  int64     `json:"deadLettered"`
	Delivered     int64     `json:"delivered"`
	Retries       int64     `json:"retries"`
	LastFailure   Text      `json:"lastFailure,omitempty"`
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
