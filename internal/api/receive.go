package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
)

// Mode is [brock.Mode], by name.
type Mode brock.Mode

// ModeNames lists the modes in the order of their constants.
func ModeNames() []string { return []string{"exclusive", "shared", "failover", "key-shared"} }

func (m Mode) String() string { return ModeNames()[m] }

// MarshalText is String.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText undoes String.
func (m *Mode) UnmarshalText(text []byte) error {
	return parseName((*int)(m), "mode", ModeNames(), text)
}

// Start is [brock.Start], by name.
type Start brock.Start

// StartNames lists the starts in the order of their constants.
func StartNames() []string { return []string{StartLatest, StartEarliest} }

// MarshalText gives the name.
func (s Start) MarshalText() ([]byte, error) { return []byte(StartNames()[s]), nil }

// UnmarshalText undoes MarshalText.
func (s *Start) UnmarshalText(text []byte) error {
	return parseName((*int)(s), "start", StartNames(), text)
}

func parseName(into *int, what string, names []string, text []byte) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("%.40q is no %s; use one of %s", text, what, strings.Join(names, ", "))
	}
	*into = i
	return nil
}

// ConsumerConfig is the body of Receive: the part of [brock.SubscriptionConfig] that a script can set.
// A member that is left out keeps the value that the subscription has.
type ConsumerConfig struct {
	Mode           Mode             `json:"mode"`
	Start          Start            `json:"start"`
	ReadCompacted  bool             `json:"readCompacted"`
	SkipOutdated   bool             `json:"skipOutdated"`
	AckTimeout     Duration         `json:"ackTimeout"`
	MaxAttemptTime Duration         `json:"maxAttemptTime"`
	Rate           Rate             `json:"rate"`
	KeyRate        Rate             `json:"keyRate"`
	Retry          Retry            `json:"retry"`
	DeadLetter     DeadLetterConfig `json:"deadLetter"`
}

// DeadLetterConfig is [brock.DeadLetter].
type DeadLetterConfig struct {
	Topic               string `json:"topic"`
	InitialSubscription string `json:"initialSubscription"`
	Drop                bool   `json:"drop"`
}

// ConsumerConfigOf returns the wire form.
func ConsumerConfigOf(cfg brock.SubscriptionConfig) ConsumerConfig {
	shown := SubscriptionConfigOf(cfg)
	return ConsumerConfig{
		Mode: Mode(cfg.Mode), Start: Start(cfg.Start), ReadCompacted: cfg.ReadCompacted, SkipOutdated: cfg.SkipOutdated,
		AckTimeout: shown.AckTimeout, MaxAttemptTime: shown.MaxAttemptTime, Rate: shown.Rate, KeyRate: shown.KeyRate, Retry: shown.Retry,
		DeadLetter: DeadLetterConfig(cfg.DeadLetter),
	}
}

// ApplyTo undoes ConsumerConfigOf, and leaves the other fields as they are.
func (c ConsumerConfig) ApplyTo(cfg *brock.SubscriptionConfig) {
	cfg.Mode, cfg.Start = brock.Mode(c.Mode), brock.Start(c.Start)
	cfg.ReadCompacted, cfg.SkipOutdated = c.ReadCompacted, c.SkipOutdated
	cfg.AckTimeout, cfg.MaxAttemptTime = time.Duration(c.AckTimeout), time.Duration(c.MaxAttemptTime)
	cfg.Rate = brock.Rate{N: c.Rate.N, Per: time.Duration(c.Rate.Per)}
	cfg.KeyRate = brock.Rate{N: c.KeyRate.N, Per: time.Duration(c.KeyRate.Per)}
	cfg.Retry = brock.Retry{
		MaxAttempts: c.Retry.MaxAttempts,
		Backoff:     time.Duration(c.Retry.Backoff),
		MaxBackoff:  time.Duration(c.Retry.MaxBackoff),
		Jitter:      c.Retry.Jitter,
		MaxElapsed:  time.Duration(c.Retry.MaxElapsed),
	}
	cfg.DeadLetter = brock.DeadLetter(c.DeadLetter)
}

// Received answers Receive. It has no messages if the wait has ended first.
type Received struct {
	Topic    string     `json:"topic"`
	Messages []Delivery `json:"messages"`
}

// Delivery is [brock.Delivery].
type Delivery struct {
	// Receipt is for Ack, Nack, Snooze and Extend. It needs no escaping in a URL.
	Receipt string `json:"receipt"`
	Record
	Attempt  int  `json:"attempt"`
	Redriven bool `json:"redriven,omitempty"`
	// Deadline is when the attempt fails, unless it has been settled or extended.
	Deadline time.Time `json:"deadline"`
}

// Extended answers Extend.
type Extended struct {
	Deadline time.Time `json:"deadline"`
}

// Emits is the body of Ack, which may also have none.
type Emits struct {
	Emits []Emission `json:"emits"`
}

// Emission is [brock.Emission].
type Emission struct {
	Topic string `json:"topic"`
	Message
	Schema string `json:"schema,omitempty"`
}

// RemoteConsumer describes a consumer in another process.
type RemoteConsumer struct {
	// Protocol is "stream" for package remote, "http" for a script, and "pulsar" for a Pulsar client.
	Protocol string `json:"protocol"`
	Address  string `json:"address"`
	// Token is the name, or empty for a client that has the admin secret or is on the socket.
	Token string `json:"token,omitempty"`
	// Name is one that the consumer has given itself.
	Name  Text      `json:"name,omitempty"`
	Since time.Time `json:"since"`
}

// MaxRemoteConsumers is the most that are listed for one subscription.
const MaxRemoteConsumers = 100
