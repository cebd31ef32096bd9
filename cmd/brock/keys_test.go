package main

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/brock/brock/internal/testkit"
)

func TestAnEncryptedStore(t *testing.T) {
	u := newUser(t)
	first, second := hex.EncodeToString(testkit.Key(1)), base64.StdEncoding.EncodeToString(testkit.Key(2))
	u.write("first", first+"\n")
	u.write("both", "\ufeff# The newest comes first.\r\n"+second+"\r\n\r\n  "+strings.ToUpper(first))
	u.write("second", second)

	u.ok("topic publish -t orders --data sesame --key-file first")
	u.fails("no key was given; name its key with --key-file", "topic peek -t orders")
	u.fails("another key", "topic peek -t orders --key-file second")
	u.ok("backup -o old.backup --key-file first")
	if strings.Contains(u.read("old.backup"), "sesame") {
		t.Error("the backup is readable")
	}

	server, remote := u.serve("--key-file", "both")
	u.mentions("sesame", "topic peek -t orders") // through the socket, which needs no key
	remote.ok("backup -o new.backup")
	server.stop()
	u.fails("another key", "verify --key-file first")
	u.withEnv(append(u.env, "BROCK_KEY_FILE=second")...).ok("verify")

	u.fails("another key", "restore -f old.backup --dir a --key-file second")
	u.ok("restore -f old.backup --dir a --key-file both")
	u.ok("restore -f new.backup --dir b --key-file second")
	u.ok("salvage --to c --key-file second")
	for _, dir := range []string{"a", "b", "c"} {
		u.mentions("sesame", "topic peek -t orders --key-file second --dir "+dir)
	}
}

func TestABadKeyFileMakesNoStore(t *testing.T) {
	u := newUser(t)
	for text, cause := range map[string]string{
		"":                      "it has no key",
		"\nhunter2":             "line 2 is not a key of 32 bytes",
		strings.Repeat("0", 64): "all zeros",
	} {
		u.write("keys", text)
		u.fails(cause, "topic publish -t orders --data x --dir new --key-file keys")
	}
	u.fails("--key-file is empty", "topic publish -t orders --data x --dir new --key-file=")
	u.fails("no such file", "serve --dir new --key-file absent")
	u.hasNothingAt("new")
}
