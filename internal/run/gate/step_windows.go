package gate

import (
	"context"
	"os/exec"
)

var shell = []string{"cmd", "/C"}

// runWithChildren needs no more here, as the console gives Ctrl-C to every process in it.
func runWithChildren(_ context.Context, cmd *exec.Cmd) error { return cmd.Run() }
