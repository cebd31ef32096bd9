package testkit

import (
	"crypto/sha256"
	"fmt"

	"github.com/brock/brock"
)

// Key returns the same key for the same number, in any process.
func Key(number int) []byte {
	sum := sha256.Sum256(fmt.Append(nil, "a key for tests ", number))
	return sum[:]
}

// Keys returns those with these numbers.
func Keys(current int, older ...int) *brock.Keys {
	var others [][]byte
	for _, number := range older {
		others = append(others, Key(number))
	}
	return Must(brock.NewKeys(Key(current), others...))
}
