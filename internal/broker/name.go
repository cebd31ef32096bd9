package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// maxName is within both brokers' limits, with room for a prefix.
const maxName = 200

// Name joins checked parts of a name into one for a broker, with a separator of "." or "_".
// A part may itself be a full topic name. Different parts never give the same name.
//
// Kafka takes "." and "_" for the same character, and NATS forbids the first. So where
// a part has either, they become "-"; then, and where the name is too long, a doubled
// separator and a hash of the parts follow.
func Name(separator string, parts ...string) string {
	full := strings.Join(parts, "/")
	plain := strings.NewReplacer("/", separator, ".", "-", "_", "-").Replace(full)
	if !strings.ContainsAny(full, "._") && len(plain) <= maxName {
		return plain
	}
	sum := sha256.Sum256([]byte(full))
	suffix := separator + separator + hex.EncodeToString(sum[:12])
	return plain[:min(len(plain), maxName-len(suffix))] + suffix
}
