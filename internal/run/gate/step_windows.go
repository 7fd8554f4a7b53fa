package gate

import (
	"context"
	"os/exec"
)

var shell = []string{"cmd", "/C"}

// runWithChildren needs no process group on Windows, where Ctrl-C reaches every process of the console.
func runWithChildren(_ context.Context, cmd *exec.Cmd) error { return cmd.Run() }
