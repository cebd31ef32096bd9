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

// Rights is a set of the things that a token may do with its topics. The values are stored.
type Rights int

// The rights.
const (
	Publish Rights = 1 << iota
	Consume
)

var rightNames = map[Rights]string{Publish: "publish", Consume: "consume"}

// ParseRights undoes Names.
func ParseRights(names []string) (rights Rights, err error) {
	for _, given := range names {
		switch given {
		case rightNames[Publish]:
			rights |= Publish
		case rightNames[Consume]:
			rights |= Consume
		default:
			return 0, fault.New(fault.ErrInvalid, "%.40q is not a right; use publish, consume or both", given)
		}
	}
	return rights, nil
}

// Names lists the rights in the set.
func (r Rights) Names() (names []string) {
	for _, right := range []Rights{Publish, Consume} {
		if r&right != 0 {
			names = append(names, rightNames[right])
		}
	}
	return names
}

// A Hash is all that is kept of a token's secret. Secrets are random and long, so it needs no salt and no slow function.
type Hash [sha256.Size]byte

// HashOf returns the hash of a secret.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// A Token lets its bearer use some topics. It never changes.
type Token struct {
	Name string
	Hash Hash
	// Topics are patterns from Pattern.
	Topics  []string
	Rights  Rights
	Created time.Time
	// Expires is zero for never.
	Expires time.Time
}

// Fields codes t.
func (t *Token) Fields(c *codec.Codec) {
	c.Text(1, &t.Name)
	c.Fixed(2, t.Hash[:])
	codec.Strings(c, 3, &t.Topics)
	codec.Int(c, 4, &t.Rights)
	c.Time(5, &t.Created)
	c.Time(6, &t.Expires)
}

// Expired reports whether the token's time is over.
func (t *Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// Allows reports whether the token has one of the rights on a topic, given by its full name.
func (t *Token) Allows(oneOf Rights, topic string) bool {
	if t.Rights&oneOf == 0 || isBrocksOwn(topic) {
		return false
	}
	return slices.ContainsFunc(t.Topics, func(pattern string) bool {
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

// Pattern checks a pattern of topics, and completes it as a name is. A "*" stands for any characters within one part.
func Pattern(given, tenant string) (string, error) {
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
