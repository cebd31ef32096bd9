// Package name checks and completes the names of topics, namespaces and subscriptions.
package name

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/brock/brock/internal/fault"
)

const (
	// DefaultTenant completes a name that has no tenant, unless the options give another.
	DefaultTenant = "public"
	// DefaultNamespace completes a name that has no namespace.
	DefaultNamespace = "default"
	// Scheme may stand before a full name, as it does in Pulsar.
	Scheme = "persistent://"
	// DeadLetterSuffix ends the name of every default dead-letter topic.
	DeadLetterSuffix = "-DLQ"
	// SystemNamespace holds a tenant's triggers and its queued calls of functions.
	SystemNamespace = "brock-system"
	// EgressTenantPrefix and a broker's name are the tenant of that broker's egress queues.
	EgressTenantPrefix = "brock-egress-"
	// MaxPart is the most characters in one part of a name.
	MaxPart = 249
	// Alphabet lists the characters that a name may hold, for use in an error.
	Alphabet = "a-z A-Z 0-9 . _ -"
)

// Valid reports whether a string can be one part of a name.
func Valid(part string) bool { return partProblem(part) == "" }

// Reserved reports whether a string is refused as a name even though its characters are allowed.
func Reserved(part string) bool { return part == "." || part == ".." }

// Check refuses a string that cannot be one part of a name. The error calls it what.
func Check(what, part string) error {
	if problem := partProblem(part); problem != "" {
		return fault.New(fault.ErrInvalid, "%s %.80q %s", what, part, problem)
	}
	return nil
}

func partProblem(part string) string {
	switch {
	case part == "":
		return "is empty"
	case len(part) > MaxPart:
		return fmt.Sprintf("is longer than %d characters", MaxPart)
	case Reserved(part):
		return "is reserved"
	}
	for _, r := range part {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-' {
			return fmt.Sprintf("holds %q; use %s", r, Alphabet)
		}
	}
	return ""
}

// Topic returns the full form of a topic name: tenant/namespace/topic. A bare
// name goes in the namespace of the topic near, or in DefaultNamespace if near is empty.
func Topic(s, tenant, near string) (string, error) {
	parts, err := split("topic", s, 3)
	if err != nil {
		return "", err
	}
	switch len(parts) {
	case 1:
		return cmp.Or(NamespaceOf(near), tenant+"/"+DefaultNamespace) + "/" + s, nil
	case 2:
		return tenant + "/" + s, nil
	}
	return strings.TrimPrefix(s, Scheme), nil
}

// Namespace returns the full form of a namespace name: tenant/namespace.
func Namespace(s, tenant string) (string, error) {
	parts, err := split("namespace", s, 2)
	if err != nil {
		return "", err
	}
	if len(parts) == 1 {
		return tenant + "/" + s, nil
	}
	return strings.TrimPrefix(s, Scheme), nil
}

func split(what, s string, full int) ([]string, error) {
	rest, hasScheme := strings.CutPrefix(s, Scheme)
	parts := strings.SplitN(rest, "/", full+1)
	switch {
	case len(parts) > full:
		return nil, fault.New(fault.ErrInvalid, "%s name %.80q has more than %d parts", what, s, full)
	case hasScheme && len(parts) < full:
		return nil, fault.New(fault.ErrInvalid, "%s name %.80q needs all %d parts after %s", what, s, full, Scheme)
	case len(parts) == 1:
		return parts, Check(what+" name", s)
	}
	for _, part := range parts {
		if problem := partProblem(part); problem != "" {
			return nil, fault.New(fault.ErrInvalid, "%s name %.80q has a part that %s", what, s, problem)
		}
	}
	return parts, nil
}

// NamespaceOf returns the tenant/namespace of a full topic name.
func NamespaceOf(topic string) string {
	return topic[:max(strings.LastIndexByte(topic, '/'), 0)]
}

// DeadLetters returns the full name of a subscription's default dead-letter topic.
func DeadLetters(topic, subscription string) string {
	namespace := NamespaceOf(topic)
	stem := topic[len(namespace)+1:] + "-" + subscription
	if len(stem)+len(DeadLetterSuffix) > MaxPart {
		sum := sha256.Sum256([]byte(topic + "/" + subscription))
		hash := "-" + hex.EncodeToString(sum[:8])
		stem = stem[:MaxPart-len(DeadLetterSuffix)-len(hash)] + hash
	}
	return namespace + "/" + stem + DeadLetterSuffix
}
