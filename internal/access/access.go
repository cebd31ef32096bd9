// Package access says what a token is, and what it allows. It is pure.
package access

import (
	"crypto/sha256"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

// A Right is something that a token may do with a topic.
type Right string

// The rights.
const (
	Publish Right = "publish"
	Consume Right = "consume"
)

// A Hash is all that is kept of a token's secret. Secrets are random and long, so it needs no salt and no slow function.
type Hash [sha256.Size]byte

// HashOf returns the hash of a secret.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// A Token lets its bearer use some topics. It never changes.
type Token struct {
	Name string
	Hash Hash
	// Publish and Consume are the topics on which it has each right, as patterns from Patterns.
	Publish, Consume []string
	Created          time.Time
	// Expires is zero for never.
	Expires time.Time
}

// Fields codes t.
func (t *Token) Fields(c *codec.Codec) {
	c.Text(1, &t.Name)
	c.Fixed(2, t.Hash[:])
	codec.Strings(c, 3, &t.Publish)
	codec.Strings(c, 4, &t.Consume)
	c.Time(5, &t.Created)
	c.Time(6, &t.Expires)
}

// Expired reports whether the token's time is over.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// Allows reports whether the token has a right on a topic, given by its full name.
func (t *Token) Allows(right Right, topic string) bool {
	patterns := t.Consume
	if right == Publish {
		patterns = t.Publish
	}
	return !isBrocksOwn(topic) && slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, topic) // a malformed pattern matches nothing
		return matches
	})
}

// isBrocksOwn reports whether a name is among those that hold triggers, calls of functions and egress queues.
// A message there makes the server call a URL or a broker, so no pattern reaches them.
func isBrocksOwn(topic string) bool {
	tenant, rest, _ := strings.Cut(topic, "/")
	return strings.HasPrefix(tenant, name.EgressTenantPrefix) || strings.HasPrefix(rest, name.SystemNamespace+"/")
}

// Patterns checks some patterns of topics, and completes each as a name is. A "*" stands for any characters within one part.
func Patterns(given []string, tenant string) ([]string, error) {
	full := make([]string, len(given))
	for i := range given {
		var err error
		if full[i], err = pattern(given[i], tenant); err != nil {
			return nil, err
		}
	}
	return full, nil
}

func pattern(given, tenant string) (string, error) {
	// A star is valid wherever a letter is, and a letter in its place changes no length.
	sample, err := name.Topic(strings.ReplaceAll(given, "*", "x"), tenant, "")
	if err != nil {
		return "", fault.New(fault.ErrInvalid, "the pattern %.80q is not the name of a topic, with * for any characters within a part; use %s", given, name.Alphabet)
	}
	given = strings.TrimPrefix(given, name.Scheme)
	full := sample[:len(sample)-len(given)] + given
	if isBrocksOwn(full) {
		return "", fault.New(fault.ErrInvalid, "the pattern %.80q names topics of brock's own, which no token opens", given)
	}
	return full, nil
}
