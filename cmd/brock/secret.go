package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/brock/brock/internal/api"
)

const (
	secretName     = "admin.secret"
	maxSecretBytes = 4 << 10
)

// givenSecret returns "" if none is given. No flag takes the secret itself, since other users can see flags.
func (a *app) givenSecret() (string, error) {
	if a.secretFile != "" {
		return readSecret(a.secretFile)
	}
	if secret := os.Getenv("BROCK_SECRET"); secret != "" {
		return checkSecret(secret, "BROCK_SECRET")
	}
	return "", nil
}

func readSecret(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("reading the secret: %w", err)
	}
	defer func() { _ = f.Close() }()
	text, err := readAtMost(f, maxSecretBytes)
	if err != nil {
		return "", fmt.Errorf("reading the secret in %s: %w", path, err)
	}
	return checkSecret(text, path)
}

func checkSecret(text, source string) (string, error) {
	secret := strings.TrimSpace(text)
	if len(secret) < api.MinSecret {
		return "", fmt.Errorf("the secret in %s is too short: it needs at least %d bytes", source, api.MinSecret)
	}
	return secret, nil
}

// storedSecret returns the secret at path, and makes one up the first time.
func storedSecret(path string) (string, error) {
	secret, err := readSecret(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	secret = rand.Text()
	return secret, writeFile(path, false, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, secret)
		return err
	})
}
