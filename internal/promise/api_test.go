// Package promise_test holds brock to its two promises: programs keep working, and stored data keeps opening.
package promise_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/brock/brock/internal/golden"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAPIMatchesItsListing(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{if .GoFiles}}{{.Name}} {{.ImportPath}} {{.Export}}{{end}}", "./...")
	list.Dir = "../.."
	var lines []string
	for line := range strings.Lines(string(must(list.Output()))) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(words) < 3 || words[0] == "main" || strings.Contains(words[1], "/internal/") {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(words[2]) }
		pkg := must(importer.ForCompiler(token.NewFileSet(), "gc", open).Import(words[1]))
		for _, name := range pkg.Scope().Names() {
			for _, feature := range features(pkg.Scope().Lookup(name)) {
				if strings.Contains(feature, "/internal/") {
					t.Errorf("%s exposes an internal type: %s", pkg.Name(), feature)
				}
				lines = append(lines, pkg.Name()+": "+feature)
			}
		}
	}
	golden.Listing(t, "../../api/go.txt", lines)
}

// features gives a line for each thing about an object that a program could rely on.
func features(object types.Object) (lines []string) {
	if !object.Exported() {
		return nil
	}
	qualify := func(p *types.Package) string {
		switch {
		case p == object.Pkg():
			return ""
		case strings.Contains(p.Path(), "/internal/"):
			return p.Path()
		}
		return p.Name()
	}
	line := types.ObjectString(object, qualify)
	if constant, ok := object.(*types.Const); ok {
		return []string{line + " = " + constant.Val().ExactString()}
	}
	named, isNamed := object.Type().(*types.Named)
	if _, isType := object.(*types.TypeName); !isType || !isNamed {
		return []string{line}
	}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		line = "type " + types.TypeString(named, qualify) + " struct"
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s, %s %s %s", line, f.Name(), types.TypeString(f.Type(), qualify), fields.Tag(i))))
			}
		}
	}
	for method := range named.Methods() {
		if method.Exported() {
			lines = append(lines, types.ObjectString(method, qualify))
		}
	}
	return append(lines, line)
}
