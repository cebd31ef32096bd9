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
	maxPart = 249
	scheme  = "persistent://"
)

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
	case len(part) > maxPart:
		return fmt.Sprintf("is longer than %d characters", maxPart)
	case part == "." || part == "..":
		return "is reserved"
	}
	for _, r := range part {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-' {
			return fmt.Sprintf("holds %q; use a-z A-Z 0-9 . _ -", r)
		}
	}
	return ""
}

// Topic returns the full form of a topic name: tenant/namespace/topic. A bare
// name goes in the namespace of the topic near, or in "default" if near is empty.
func Topic(s, tenant, near string) (string, error) {
	parts, err := split("topic", s, 3)
	if err != nil {
		return "", err
	}
	switch len(parts) {
	case 1:
		return cmp.Or(NamespaceOf(near), tenant+"/default") + "/" + s, nil
	case 2:
		return tenant + "/" + s, nil
	}
	return strings.TrimPrefix(s, scheme), nil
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
	return strings.TrimPrefix(s, scheme), nil
}

func split(what, s string, full int) ([]string, error) {
	rest, hasScheme := strings.CutPrefix(s, scheme)
	parts := strings.SplitN(rest, "/", full+1)
	switch {
	case len(parts) > full:
		return nil, fault.New(fault.ErrInvalid, "%s name %.80q has more than %d parts", what, s, full)
	case hasScheme && len(parts) < full:
		return nil, fault.New(fault.ErrInvalid, "%s name %.80q needs all %d parts after %s", what, s, full, scheme)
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
	const suffix = "-DLQ"
	namespace := NamespaceOf(topic)
	stem := topic[len(namespace)+1:] + "-" + subscription
	if len(stem)+len(suffix) > maxPart {
		sum := sha256.Sum256([]byte(topic + "/" + subscription))
		hash := "-" + hex.EncodeToString(sum[:8])
		stem = stem[:maxPart-len(suffix)-len(hash)] + hash
	}
	return namespace + "/" + stem + suffix
}
