package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/cmd/reprise/internal/cli"
	"github.com/reprise/reprise/internal/stalled"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/workertest"
)

// beReprise makes the test binary the reprise command, which saves linking another.
const beReprise = "TEST_BE_REPRISE=1"

func TestMain(m *testing.M) {
	if slices.Contains(os.Environ(), beReprise) {
		os.Exit(cli.Run(context.Background(), cli.Process{Args: os.Args[1:], Environ: os.Environ(), In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
	}
	testenv.Main(m)
}

// shell runs commands in this process.
type shell struct {
	t       *testing.T
	environ []string
	stdin   string
}

// operator knows Kafka, and nothing of any service or store.
func operator(t *testing.T, rig *workertest.Rig) shell {
	return shell{t: t, environ: []string{"REPRISE_KAFKA_BROKERS=" + strings.Join(rig.Brokers, ","), "REPRISE_CONTROL_TOPIC=" + rig.ControlTopic()}}
}

type outcome struct {
	code     int
	out, err string
}

// run is patient with workers, unless args say otherwise.
func (s shell) run(args ...string) outcome {
	if slices.Contains([]string{"status", "trace", "replay", "dead", "stalled", "audit", "rerun", "pause", "resume", "erase", "prune", "jobs"}, args[0]) {
		args = slices.Insert(args, 1, "--wait="+workertest.Patience.String())
	}
	var out, err strings.Builder
	code := cli.Run(s.t.Context(), cli.Process{Args: args, Environ: s.environ, In: strings.NewReader(s.stdin), Out: &out, Err: &err})
	return outcome{code, out.String(), err.String()}
}

// expect returns the output of a command that must end with code.
func (s shell) expect(code int, args ...string) string {
	s.t.Helper()
	got := s.run(args...)
	require.Equal(s.t, code, got.code, "%s\n%s%s", args, got.out, got.err)
	return got.out
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

// process is a child that is stopped when the test ends.
type process struct {
	t      *testing.T
	output workertest.Log
	// stop sends SIGTERM, and waits.
	stop func() error
}

func start(t *testing.T, environ []string, program string, args ...string) *process {
	p, command := &process{t: t}, exec.Command(program, args...)
	command.Env, command.Stdout, command.Stderr = environ, &p.output, &p.output
	require.NoError(t, command.Start())
	p.stop = sync.OnceValue(func() error {
		_ = command.Process.Signal(syscall.SIGTERM) // it may have ended
		return command.Wait()
	})
	t.Cleanup(func() {
		if _ = p.stop(); t.Failed() {
			t.Logf("%s wrote:\n%s", args, p.output.String())
		}
	})
	return p
}

func startReprise(t *testing.T, environ []string, args ...string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	return start(t, append(environ, beReprise), self, args...)
}

// await returns what the pattern's group matches, once the process has written that.
func (p *process) await(pattern string) string {
	p.t.Helper()
	var match []string
	workertest.Await(p.t, "the process writes "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.output.String())
		return match != nil
	})
	return match[len(match)-1]
}

// startPython returns the example handler and its URL.
func startPython(t *testing.T) (*process, string) {
	python := start(t, os.Environ(), testenv.Tool(t, "python3"), "../../../../examples/python/handler.py", "0")
	return python, python.await(`listening on (\S+)\n`)
}

func kcat(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), workertest.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, testenv.Tool(t, "kcat"), args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), t.Output()
	out, err := command.Output()
	require.NoError(t, err)
	return string(out)
}

// paste runs a command line that the output suggested, whose values have no spaces.
func (s shell) paste(code int, line string, more ...string) string {
	s.t.Helper()
	return s.expect(code, append(strings.Fields(strings.ReplaceAll(line, `""`, ""))[1:], more...)...)
}

// awaitFindings returns the report of stalled, once it has findings of just these kinds.
func (s shell) awaitFindings(kinds ...stalled.Kind) (report stalled.Report) {
	s.t.Helper()
	workertest.Await(s.t, fmt.Sprint("stalled lists ", kinds), func() bool {
		got := s.run("stalled", "--json")
		report = decode[stalled.Report](s.t, got.out)
		require.Equal(s.t, min(len(report.Findings), 1)*4, got.code)
		return slices.EqualFunc(report.Findings, kinds, func(finding stalled.Finding, kind stalled.Kind) bool { return finding.Kind == kind })
	})
	return report
}
