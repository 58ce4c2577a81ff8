package testenv

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv/servers"
	"github.com/reprise/reprise/internal/testenv/skips"
)

// Skip ends a test that lacks what it needs, and records that for the summary
// of the run. Under CI=true the test fails instead.
func Skip(t testing.TB, what, reason string) {
	t.Helper()
	require.NoError(t, skips.Record(skips.Skip{What: what, Reason: reason, Test: t.Name()}))
	if skips.Forbidden() {
		t.Fatalf("needs %s, and CI=true allows no skip: %s", what, reason)
	}
	t.Skipf("needs %s: %s", what, reason)
}

// Tool returns the path of a program on PATH, or skips the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, name, "not on PATH")
	}
	return path
}

// Require takes the error of a call to package servers. It skips the test if
// the server cannot be had here, and fails it on any other error.
func Require(t testing.TB, what string, err error) {
	t.Helper()
	if errors.Is(err, servers.ErrUnavailable) {
		Skip(t, what, err.Error())
	}
	require.NoError(t, err, what)
}
