//go:build unix

package gate

import (
	"context"
	"os/exec"
	"syscall"
)

var shell = []string{"sh", "-c"}

// runWithChildren gives the command a process group, so that an interruption also ends a build's compilers.
func runWithChildren(ctx context.Context, cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	err := cmd.Run()
	if ctx.Err() != nil && cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // usually none is left
	}
	return err
}
