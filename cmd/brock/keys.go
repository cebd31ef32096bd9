package main

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brock/brock"
)

const (
	maxKeyFileBytes = 64 << 10
	keyBytes        = 32
)

// keyPath is empty if no key file is named. No flag takes a key itself, since other users can see flags.
func (a *app) keyPath() string { return cmp.Or(a.keyFile, os.Getenv("BROCK_KEY_FILE")) }

// loadKeys reads the file only once, since root may later become a user who cannot.
func (a *app) loadKeys() (err error) {
	path := a.keyPath()
	if path == "" || a.keys != nil {
		return nil
	}
	a.keys, err = readKeys(path)
	if err != nil {
		return fmt.Errorf("the key file %s: %w", path, err)
	}
	return nil
}

// readKeys takes one key from each line, the current one first. Its errors quote nothing of the file.
func readKeys(path string) (*brock.Keys, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := readAtMost(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxKeyFileBytes)
	if err != nil {
		return nil, err
	}
	const advice = `"openssl rand -hex 32" makes one`
	var keys [][]byte
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		key := decodeKey(line)
		if key == nil {
			return nil, fmt.Errorf("line %d is not a key of %d bytes in hex or base64; %s", i+1, keyBytes, advice)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("it has no key; %s", advice)
	}
	return brock.NewKeys(keys[0], keys[1:]...)
}

// decodeKey returns nil for anything but a key. No text is one in both encodings, since their lengths differ.
func decodeKey(text string) []byte {
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.StdEncoding.DecodeString} {
		if key, err := decode(text); err == nil && len(key) == keyBytes {
			return key
		}
	}
	return nil
}
