package format

import (
	"fmt"

	"github.com/brock/brock/internal/codec"
)

// An envelope starts each frame, chunk, state page and root record. It is a zero
// byte, and then a scheme that says how the contents are stored. The checksum
// of each of those lies outside the envelope, so damage shows whatever the scheme.
const (
	// EnvelopeSize is what AppendEnvelope adds.
	EnvelopeSize = 2

	envelopeMark = 0
	schemePlain  = 1 // the contents follow as they are
	// Under schemeSealed, package crypt has encrypted a value, which has its own envelope if it would otherwise have one.
	schemeSealed = 2
)

// AppendEnvelope appends an envelope, which the caller follows with the contents.
func AppendEnvelope(buf []byte) []byte { return append(buf, envelopeMark, schemePlain) }

// AppendSealedEnvelope appends the envelope of an encrypted value.
func AppendSealedEnvelope(buf []byte) []byte { return append(buf, envelopeMark, schemeSealed) }

// IsSealed reports whether a value has the envelope of an encrypted one.
func IsSealed(stored []byte) bool {
	return len(stored) >= EnvelopeSize && HasEnvelope(stored) && stored[1] == schemeSealed
}

// HasEnvelope tells a chunk or root record of the current format from one of
// format 1, which starts with a varint that is never zero.
func HasEnvelope(stored []byte) bool { return len(stored) > 0 && stored[0] == envelopeMark }

// OpenEnvelope returns the contents, which alias stored.
func OpenEnvelope(stored []byte) ([]byte, error) {
	if len(stored) < EnvelopeSize || !HasEnvelope(stored) {
		return nil, codec.ErrMalformed
	}
	if scheme := stored[1]; scheme != schemePlain {
		return nil, fmt.Errorf("envelope scheme %d %w", scheme, codec.ErrTooNew)
	}
	return stored[EnvelopeSize:], nil
}

// Contents is OpenEnvelope for a frame or a state page of a known format. In format 1 they have no envelope.
func Contents(version Version, stored []byte) ([]byte, error) {
	if version == V1 {
		return stored, nil
	}
	return OpenEnvelope(stored)
}
