//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/benchtest"
)

func TestASignalSavesAnIncompleteFile(t *testing.T) {
	for signal, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		dir := t.TempDir()
		out := filepath.Join(dir, "out.json")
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
		saved, _ := os.ReadFile(out)
		if code := cmd.ProcessState.ExitCode(); code != want || !strings.Contains(string(saved), `"complete": false`) {
			t.Errorf("%v: exit code %d with %s", signal, code, saved)
		}
	}
}
