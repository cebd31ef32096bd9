package crypt

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func TestAValueOpensOnlyWhereAndAsItWasSealed(t *testing.T) {
	c, here := NewCipher(), Place{Kind: 'c', Major: 1, Minor: 2}
	for _, value := range [][]byte{nil, []byte("a value"), bytes.Repeat([]byte("long"), 50)} {
		before := []byte("earlier values")
		inPlace := c.Append(slices.Clone(before), here, func(buf []byte) []byte { return append(buf, value...) })
		for _, sealed := range [][]byte{inPlace, c.Seal(slices.Clone(before), value, here)} {
			sealed, kept := bytes.CutPrefix(sealed, before)
			if got, err := c.Open(sealed, here); !kept || err != nil || !bytes.Equal(got, value) || len(sealed) != len(value)+Overhead {
				t.Fatalf("%q came back as %q, %v", value, got, err)
			}
			refuse := func(c *Cipher, stored []byte, at Place) {
				if got, err := c.Open(stored, at); !errors.Is(err, ErrForged) {
					t.Errorf("%x at %v opened as %q, %v", stored, at, got, err)
				}
			}
			for _, elsewhere := range []Place{{'d', 1, 2}, {'c', 2, 2}, {'c', 1, 3}} {
				refuse(c, sealed, elsewhere)
			}
			refuse(NewCipher(), sealed, here)
			refuse(c, value, here)
			for i := range sealed {
				changed := slices.Clone(sealed)
				changed[i] ^= 1
				refuse(c, changed, here)
				refuse(c, sealed[:i], here)
			}
		}
	}
}

func TestWorkingKeysAreRetiredAndNoNonceRepeats(t *testing.T) {
	first := NewCipher()
	first.budget = 10 * valueCost
	// A copy of the directory has the same data key, and writes to the same places.
	clone := &Cipher{dataKey: first.dataKey, budget: first.budget}
	salts, nonces := map[string]int{}, map[string]bool{}
	for range 100 {
		for _, c := range []*Cipher{first, clone} {
			sealed := c.Seal(nil, nil, Place{})
			salts[string(sealed[:headerSize])]++
			nonces[string(sealed[headerSize:][:12])] = true
			if _, err := first.Open(sealed, Place{}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(salts) != 20 || len(nonces) != 200 {
		t.Errorf("200 values have %d salts and %d nonces, want 20 and 200", len(salts), len(nonces))
	}
}
