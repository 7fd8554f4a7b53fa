//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

// interrupt signals a run that is in its first case, and gives its exit code.
func interrupt(t *testing.T, signal syscall.Signal, out string) int {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "fp4bench", "cast", "--device=cpu", "--runs=1e6", "--dump", dir, "-o", out)
	benchtest.Must(t, cmd.Start())
	// The first dump shows that the run has begun.
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "original.safetensors")); err == nil {
			break
		}
	}
	benchtest.Must(t, cmd.Process.Signal(signal))
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func TestASignalSavesAnIncompleteFile(t *testing.T) {
	for sent, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGHUP: 129} {
		if signal.Ignored(sent) && sent == syscall.SIGHUP {
			continue // under nohup, which the child inherits
		}
		out := filepath.Join(t.TempDir(), "out.json")
		code := interrupt(t, sent, out)
		saved, _ := os.ReadFile(out)
		if code != want || !strings.Contains(string(saved), `"complete": false`) {
			t.Errorf("%v: exit code %d with %s", sent, code, saved)
		}
	}
}

func TestASignalBeforeTheFirstRowKeepsTheEarlierFile(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.json")
	benchtest.Must(t, os.WriteFile(out, []byte("earlier"), 0o600))
	code := interrupt(t, syscall.SIGINT, out)
	if saved, _ := os.ReadFile(out); code != 130 || string(saved) != "earlier" {
		t.Errorf("exit code %d with %s", code, saved)
	}
}
