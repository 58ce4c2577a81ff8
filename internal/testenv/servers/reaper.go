package servers

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// reaperScript remembers the last line of its input. When the input ends, it
// signals the process named there, if any, and deletes the directory.
const reaperScript = `
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill "-$2" "$pid"; sleep 1; fi
rm -rf -- "$1"`

// reaper cleans up after a server from outside this process, because a test
// that panics, times out or is killed runs no clean-up of its own. The kernel
// closes the reaper's input however this process ends.
type reaper struct {
	input  io.Writer
	finish func()
}

func startReaper(dir string, signal syscall.Signal) (*reaper, error) {
	cmd := exec.Command("/bin/sh", "-c", reaperScript, "reaper", dir, strconv.Itoa(int(signal)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the clean-up process: %w", err)
	}
	return &reaper{input: input, finish: sync.OnceFunc(func() {
		_ = input.Close()
		_ = cmd.Wait() // At worst, a temporary directory remains.
	})}, nil
}

func (r *reaper) watch(pid int) { _, _ = fmt.Fprintln(r.input, pid) }

// forget keeps the reaper from signalling an id that another process may reuse.
func (r *reaper) forget() { _, _ = fmt.Fprintln(r.input) }
