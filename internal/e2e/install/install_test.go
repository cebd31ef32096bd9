// Package install_test installs brock as a user would, from outside the checkout, with no network.
package install_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const checkout = "../../.."

var release = module.Version{Path: "github.com/brock/brock", Version: "v0.1.0"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(path string, content []byte) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, content, 0o600))
}

type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var out, problems bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &out, &problems
	if err := cmd.Run(); err != nil {
		s.t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, &out, &problems)
	}
	return strings.TrimSpace(out.String())
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// moduleZip returns the path of what a proxy would serve, inside a directory that is such a proxy.
func moduleZip(t *testing.T) (proxy, path string) {
	t.Helper()
	var archive bytes.Buffer
	must(0, zip.CreateFromDir(&archive, release, checkout))
	proxy = t.TempDir()
	stem := filepath.Join(proxy, release.Path, "@v", release.Version)
	write(stem+".zip", archive.Bytes())
	write(stem+".mod", must(os.ReadFile(checkout+"/go.mod")))
	write(stem+".info", []byte(`{"Version":"`+release.Version+`"}`))
	write(filepath.Join(filepath.Dir(stem), "list"), []byte(release.Version+"\n"))
	return proxy, stem + ".zip"
}

// dependencies serves the modules that this machine already has.
func dependencies(t *testing.T) string {
	t.Helper()
	s := shell{t: t, dir: checkout}
	s.run("go", "mod", "download")
	return fileURL(filepath.Join(s.run("go", "env", "GOMODCACHE"), "cache", "download"))
}

func TestFromAModuleProxy(t *testing.T) {
	proxy, _ := moduleZip(t)
	install(t, "GOPROXY="+fileURL(proxy)+","+dependencies(t), "GONOPROXY=none")
}

func TestFromAGitURL(t *testing.T) {
	_, archive := moduleZip(t)
	env := []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(t.TempDir(), "gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	repo := shell{t, filepath.Join(t.TempDir(), "brock"), env}
	must(0, zip.Unzip(repo.dir, release, archive))
	// In a linked worktree .git is a file, which the zip keeps. It would send the commit and the tag to the real repository.
	must(0, os.RemoveAll(filepath.Join(repo.dir, ".git")))
	repo.run("git", "init", "--initial-branch=main")
	repo.run("git", "add", ".")
	repo.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	repo.run("git", "tag", release.Version)

	// As the README has it.
	repo.run("git", "config", "--global", "url."+fileURL(repo.dir)+".insteadOf", "https://"+release.Path)
	install(t, append(env, "GOPROXY="+dependencies(t), "GONOPROXY=", "GOPRIVATE="+release.Path)...)
}

func install(t *testing.T, env ...string) {
	t.Helper()
	bin := t.TempDir()
	// With -trimpath the build cache serves each new module cache.
	s := shell{t, t.TempDir(), append(env, "GOMODCACHE="+t.TempDir(), "GOBIN="+bin, "GOFLAGS=-trimpath -modcacherw", "GOSUMDB=off", "GOWORK=off", "CGO_ENABLED=0")}
	program := regexp.MustCompile("(?s)```go\r?\n(package main.*?)```").FindSubmatch(must(os.ReadFile(checkout + "/README.md")))
	write(filepath.Join(s.dir, "main.go"), program[1])
	s.run("go", "mod", "init", "example.com/shop")
	s.run("go", "get", release.Path)
	if out := s.run("go", "run", "."); out != `charging A-1042: {"cents":1250}` {
		t.Errorf("the README's program printed %q", out)
	}

	s.run("go", "install", release.Path+"/cmd/brock@latest")
	brock := filepath.Join(bin, "brock")
	s.run(brock, "--dir", "data", "topic", "publish", "--topic", "orders", "--data", `{"cents":990}`)
	out := s.run(brock, "--dir", "data", "topic", "peek", "--topic", "orders")
	if !regexp.MustCompile(`(?s)^head: 2\nSEQ +TYPE +AGE +PAYLOAD\n.*\n2 +application/json +\S+ +\{"cents":990\}$`).MatchString(out) {
		t.Errorf("peek printed:\n%s", out)
	}
}
