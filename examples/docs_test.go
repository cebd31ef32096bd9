package examples_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brock/brock/internal/testkit"
)

// An example is a block of code on a page of the docs.
type example struct {
	page, language, code string
	line                 int
	used                 bool
}

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	// A slot gives a page, and some text that only one of its examples has.
	slot = regexp.MustCompile(`^\t*// example (\S+): (.+)$`)
)

// mustRun reports whether an example needs a slot. The pages for contributors show parts of internal packages.
func (e *example) mustRun() bool {
	forContributors := e.page == "design.md" || e.page == "format.md"
	return e.language == "go" && !forContributors || e.page == "schemas.md"
}

// TestDocsExamples puts the examples of the docs into the slots of the program in testdata/docs, and runs it.
// That program supplies what the examples take for granted, and checks what the pages say of them.
func TestDocsExamples(t *testing.T) {
	t.Parallel()
	examples := readExamples()
	dir := t.TempDir()
	var files []string
	for _, path := range testkit.Must(filepath.Glob("testdata/docs/*.go")) {
		file := filepath.Join(dir, filepath.Base(path))
		if err := os.WriteFile(file, []byte(fillSlots(t, path, examples)), 0o600); err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	for _, e := range examples {
		if e.mustRun() && !e.used {
			t.Errorf("docs/%s:%d: this example has no slot in examples/testdata/docs", e.page, e.line)
		}
	}
	testkit.SkipIfShort(t, "links a program")
	wantInOrder(t, run(t, buildTests(t, files...)), "every example did what its page says", "PASS")
}

func readText(path string) string {
	return strings.ReplaceAll(string(testkit.Must(os.ReadFile(path))), "\r\n", "\n")
}

func readExamples() []*example {
	var examples []*example
	for _, path := range testkit.Must(filepath.Glob("../docs/*.md")) {
		text := readText(path)
		for _, at := range codeBlock.FindAllStringSubmatchIndex(text, -1) {
			examples = append(examples, &example{
				page: filepath.Base(path), language: text[at[2]:at[3]], code: text[at[4]:at[5]],
				line: 1 + strings.Count(text[:at[4]], "\n"),
			})
		}
	}
	return examples
}

// fillSlots returns a file with its examples. Line directives make the compiler and a panic point at the page or the file.
func fillSlots(t *testing.T, path string, examples []*example) string {
	t.Helper()
	lines := strings.Split(readText(path), "\n")
	for i, line := range lines {
		parts := slot.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		e := find(t, examples, parts[1], parts[2])
		lines[i] = e.code
		if e.language == "go" {
			lines[i] = fmt.Sprintf("//line docs/%s:%d\n%s//line %s:%d", e.page, e.line, withErrorChecks(t, e), path, i+2)
		}
	}
	return strings.Join(lines, "\n")
}

func find(t *testing.T, examples []*example, page, text string) *example {
	t.Helper()
	matches := slices.DeleteFunc(slices.Clone(examples), func(e *example) bool { return e.page != page || !strings.Contains(e.code, text) })
	if len(matches) != 1 {
		t.Fatalf("docs/%s has %d examples with %q, and a slot needs one", page, len(matches), text)
	}
	matches[0].used = true
	return matches[0]
}

// withErrorChecks adds what the docs leave out: a call of check after each statement that sets err.
func withErrorChecks(t *testing.T, e *example) string {
	t.Helper()
	const before = "package p; func _() {"
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, e.page, before+e.code+"}", 0)
	if err != nil {
		t.Fatalf("docs/%s:%d: %v", e.page, e.line, err)
	}
	code := e.code
	for _, statement := range slices.Backward(stepsOf(file.Decls[0].(*ast.FuncDecl).Body)) {
		if setsErr(statement) {
			end := positions.Position(statement.End()).Offset - len(before)
			code = code[:end] + "; check(err)" + code[end:]
		}
	}
	return code
}

// stepsOf returns an example's statements. If it is one call that ends in a function, as synctest.Test is, they are that function's.
func stepsOf(body *ast.BlockStmt) []ast.Stmt {
	only, ok := body.List[0].(*ast.ExprStmt)
	if !ok || len(body.List) > 1 {
		return body.List
	}
	if call, ok := only.X.(*ast.CallExpr); ok && len(call.Args) > 0 {
		if function, ok := call.Args[len(call.Args)-1].(*ast.FuncLit); ok {
			return function.Body.List
		}
	}
	return body.List
}

func setsErr(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		name, ok := target.(*ast.Ident)
		return ok && name.Name == "err"
	})
}
