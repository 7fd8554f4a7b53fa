//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

var quickCast = []string{"cast", "--device=cpu", "--size=1024", "--runs=10"}

func TestAClosedPipeIsQuietAndKeepsTheFile(t *testing.T) {
	reader, writer, err := os.Pipe()
	benchtest.Must(t, err)
	defer writer.Close()
	benchtest.Must(t, reader.Close())
	var stderr strings.Builder
	for _, log := range []io.Writer{&stderr, writer} {
		out := filepath.Join(t.TempDir(), "out.json")
		// The repeated flag gives a notice before the run.
		cmd := exec.CommandContext(t.Context(), "fp4bench", append(quickCast, "--size=512", "-o", out)...)
		cmd.Stdout, cmd.Stderr = writer, log
		_ = cmd.Run()
		if code := cmd.ProcessState.ExitCode(); code != exitSignalBase+int(syscall.SIGPIPE) || strings.Contains(stderr.String(), "pipe") {
			t.Errorf("exit code %d with %s", code, &stderr)
		}
		if files, err := result.Load(out); err != nil || !files[0].Complete {
			t.Errorf("the file is not whole: %v", err)
		}
	}
}

// A limit on the size of files fails a write part of the way through, as a full disk does.
func TestAFullDiskKeepsTheTableAndTheOldFile(t *testing.T) {
	dir := t.TempDir()
	out := filepath.Join(dir, "out.json")
	benchtest.Must(t, os.WriteFile(out, []byte("old"), 0o600))
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -f 1 && fp4bench "$@" -o "$0"`, out)
	cmd.Args = append(cmd.Args, quickCast...)
	output, _ := cmd.CombinedOutput()
	if code := cmd.ProcessState.ExitCode(); code != exitUsage || !strings.Contains(string(output), "baseline") || !strings.Contains(string(output), "cannot write "+out) {
		t.Errorf("exit code %d with %s", code, output)
	}
	kept, _ := os.ReadFile(out)
	if entries, _ := os.ReadDir(dir); string(kept) != "old" || len(entries) != 1 {
		t.Errorf("left %q among %v", kept, entries)
	}
}
