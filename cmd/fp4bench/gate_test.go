//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func TestAnInterruptedGateLeavesNothing(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	repository := t.TempDir()
	shell := func(script string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir = repository
		out, err := cmd.Output()
		benchtest.Must(t, err)
		return string(out)
	}
	shell(`echo cast >cases.txt; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first --no-gpg-sign`)
	const listing = "find . -type f -exec cksum {} + | sort"
	before := shell(listing)
	// The build's child holds a pipe open for as long as it lives.
	pipe := filepath.Join(t.TempDir(), "pipe")
	benchtest.Must(t, syscall.Mkfifo(pipe, 0o600))

	for _, test := range []struct {
		signal       syscall.Signal
		build, after string
	}{
		{syscall.SIGTERM, "(exec 3>" + pipe + "; echo compiling; sleep 600) & wait", "compiling"},
		{syscall.SIGINT, "", "== run 1"},
		// This build answers the gate's SIGTERM with a line, and so brings a second SIGHUP during the clean-up.
		{syscall.SIGHUP, "trap 'echo hang up; sleep 1' TERM; echo hang up; sleep 600 & wait", "hang up"},
	} {
		if test.signal == syscall.SIGHUP && signal.Ignored(test.signal) {
			continue // under nohup, which the child inherits
		}
		held, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		benchtest.Must(t, err)
		scratch, out := t.TempDir(), t.TempDir()
		cmd := exec.CommandContext(t.Context(), "fp4bench", "gate", "HEAD", "HEAD", "--cases=cases.txt", "--device=cpu", "--runs=1e6", "--build", test.build, "-o", out)
		cmd.Dir, cmd.Env = repository, append(os.Environ(), "TMPDIR="+scratch)
		stderr, err := cmd.StderrPipe()
		benchtest.Must(t, err)
		benchtest.Must(t, cmd.Start())
		var last string
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			last = lines.Text()
			if strings.HasPrefix(last, test.after) {
				benchtest.Must(t, cmd.Process.Signal(test.signal))
			}
		}
		_ = cmd.Wait()
		if code := cmd.ProcessState.ExitCode(); code != exitSignalBase+int(test.signal) || !strings.Contains(last, "no verdict") {
			t.Errorf("%v: exit code %d after %q", test.signal, code, last)
		}
		_, err = io.ReadAll(held)
		benchtest.Must(t, err)
		benchtest.Must(t, held.Close())
		if left := shell("ls -A " + scratch + "; ls -A " + out); left != "" || shell(listing) != before {
			t.Errorf("%v: left %q, or changed the repository", test.signal, left)
		}
	}
}
