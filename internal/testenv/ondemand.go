package testenv

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// runner is a withservers process that holds one server for this test process.
// Going through that command, and not its packages, keeps the Docker client out
// of every test binary.
type runner struct {
	once     sync.Once
	location string
	missing  string
	err      error
	stop     func() error
}

var runners = func() map[string]*runner {
	byName := map[string]*runner{}
	for _, kind := range servers.Kinds() {
		byName[kind.Name] = &runner{}
	}
	return byName
}()

// locate returns the value of a server's variable, starting it if need be.
func locate(t testing.TB, kind servers.Kind) string {
	t.Helper()
	location, missing := strings.TrimSpace(os.Getenv(kind.Variable)), os.Getenv(kind.MissingVariable())
	if location == "" && missing == "" {
		r := runners[kind.Name]
		r.once.Do(func() { r.err = r.start(kind) })
		require.NoError(t, r.err, "start %s; or set %s to use a server of your own", kind.Name, kind.Variable)
		location, missing = r.location, r.missing
	}
	if location == "" {
		Skip(t, kind.Name, missing)
	}
	return location
}

func (r *runner) start(kind servers.Kind) error {
	root, err := Root()
	if err != nil {
		return err
	}
	// cat holds the server until its input closes, as it does however this process ends.
	script := fmt.Sprintf(`printf '%%s\000' "$%s" "$%s"; exec cat`, kind.Variable, kind.MissingVariable())
	// make test has already built withservers without the race detector.
	cmd := exec.Command("go", "-C", "internal/systemtest", "run", "-race=false", "./cmd/withservers", "-only", kind.Name, "sh", "-c", script)
	cmd.Dir = root
	var log bytes.Buffer
	cmd.Stderr = &log
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	stop := func() error {
		if err := errors.Join(input.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("withservers: %w\n%s", err, &log)
		}
		return nil
	}
	if err := r.read(output); err != nil {
		return errors.Join(stop(), err)
	}
	r.stop = stop
	return nil
}

func (r *runner) read(output io.Reader) error {
	reader := bufio.NewReader(output)
	for _, field := range []*string{&r.location, &r.missing} {
		value, err := reader.ReadString(0)
		if err != nil {
			return fmt.Errorf("read the server's location: %w", err)
		}
		*field = strings.TrimSuffix(value, "\x00")
	}
	return nil
}

func stopRunners() error {
	var errs []error
	for _, r := range runners {
		if r.stop != nil {
			errs = append(errs, r.stop())
		}
	}
	return errors.Join(errs...)
}
