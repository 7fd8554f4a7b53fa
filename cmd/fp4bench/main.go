// Command fp4bench checks and times low-precision GPU kernels.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func main() {
	// Catching SIGPIPE makes a write to a closed pipe an error, so files are still saved and checkouts removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(run(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// untilSignal returns a context that is cancelled at the first SIGINT, SIGTERM or SIGHUP.
// A second SIGINT or SIGTERM kills the process as usual. A second SIGHUP does not: a closing terminal and its
// shell each send one, and the clean-up must still finish.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	requests, hangups := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(requests, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(hangups, syscall.SIGHUP)
	}
	go func() {
		received := <-requests
		signal.Stop(requests)
		cancel(interruption{received.(syscall.Signal)})
	}()
	go func() {
		<-hangups
		cancel(interruption{syscall.SIGHUP})
	}()
	return ctx
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err != nil && ctx.Err() != nil {
		err = withoutCancellation(err, context.Cause(ctx))
	}
	if err != nil && !runner.StdoutIsClosed(err) {
		notify(stderr, err.Error())
	}
	return exitCode(err)
}

// notify writes a message to stderr. It may quote a user's file, so it is escaped.
func notify(stderr io.Writer, message string) {
	prefix := "fp4bench: "
	for line := range strings.Lines(message) {
		line = strings.TrimSpace(line)
		if line != "" {
			_, _ = fmt.Fprintln(stderr, prefix+report.Plain(line)) // there is nowhere left to report a failure
			prefix = "  "
		}
	}
}

// noticesOf returns a function that writes non-fatal notices to the command's stderr.
func noticesOf(cmd *cobra.Command) func(string) {
	return func(notice string) { notify(cmd.ErrOrStderr(), "notice: "+notice) }
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fp4bench",
		Short: "Check and time low-precision GPU kernels",
		Long: `Check and time low-precision GPU kernels: which is right, which is fastest, how
much memory it takes, and how far it is from the roofline.`,
		Example: `  fp4bench cast                     # on the GPU if there is one, else the CPU
  fp4bench gemv --batch 1,16        # a list makes a sweep
  fp4bench model Llama-3.1-8B-AWQ   # a whole model's time per token
  fp4bench template gemv > mine.cu  # then: fp4bench gemv --kernel mine.cu
  fp4bench suite -o new.json        # then: fp4bench compare base.json new.json`,
		Version:       fmt.Sprintf("%s (driver binding: %s)", toolVersion(), cuda.Binding),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", fmt.Sprint(".FlagUsagesWrapped ", report.TextWidth)))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nsee `%s --help`", err, cmd.CommandPath())
	})
	for _, workload := range registry.Workloads {
		root.AddCommand(newBenchmarkCommand(workload))
	}
	root.AddCommand(newCustomCommand(), newModelCommand(), newAccuracyCommand())
	root.AddCommand(newResultCommands()...)
	root.AddCommand(newVerifyCommand(), newListCommand(), newDevicesCommand(), newTemplateCommand(), newWorkerCommand(), newOperatorsCommand())
	for _, cmd := range root.Commands() {
		caseflags.WatchRepeats(cmd.Flags(), noticesOf(cmd))
	}
	return root
}

// releaseVersion is set by the linker in a release's archives.
var releaseVersion string

// toolVersion is releaseVersion, or else the module version that the Go toolchain stamped into the binary.
func toolVersion() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
