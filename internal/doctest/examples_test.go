package doctest

import (
	"errors"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// A whole program must compile as it stands. A fragment is checked among the names that its page
// takes for granted, which testdata declares, and may leave things unused.
func TestEveryGoExampleCompiles(t *testing.T) {
	positions := token.NewFileSet()
	packages := importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) {
		export, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(export)))
	})
	contexts := files(t, ".context")
	checked := 0
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			source, whole := block[1], strings.HasPrefix(block[1], "package ")
			if !whole {
				own := contexts["internal/doctest/testdata/"+strings.TrimSuffix(filepath.Base(page), ".md")+".context"]
				source = embed(source, contexts["internal/doctest/testdata/common.context"], own)
			}
			file, err := parser.ParseFile(positions, page, source, 0)
			require.NoError(t, err)
			config := types.Config{Importer: packages, Error: func(err error) {
				found, _ := errors.AsType[types.Error](err)
				assert.True(t, !whole && strings.Contains(found.Msg, "not used"), "%v", err)
			}}
			_, _ = config.Check(page, positions, []*ast.File{file}, nil)
			checked++
		}
	}
	assert.Greater(t, checked, 10)
}

// embed makes a file of a fragment. A context is imports, a blank line, and declarations.
func embed(fragment string, contexts ...string) string {
	var imports, declarations string
	for _, context := range contexts {
		head, tail, _ := strings.Cut(context, "\n\n")
		imports, declarations = imports+head+"\n", declarations+tail+"\n"
	}
	if strings.HasPrefix(fragment, "func ") {
		fragment = strings.Replace(fragment, "func place(", "func _(", 1) // the context has one
	} else {
		fragment = "func _() {\n" + fragment + "}"
	}
	return "package example\n" + imports + declarations + fragment
}
