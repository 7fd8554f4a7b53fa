package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/fp4bench/fp4bench/internal/result"
)

// CheckFailure is the error of a command that ran to its end and found something wrong.
type CheckFailure string

func (c CheckFailure) Error() string { return string(c) }

// brokenRows is a CheckFailure if any row is imprecise, wrong or failed.
func brokenRows(rows []result.Row) error {
	var broken []result.Row
	for _, row := range rows {
		if row.Broken() {
			broken = append(broken, row)
		}
	}
	if len(broken) == 0 {
		return nil
	}
	first := broken[0]
	message := fmt.Sprintf("%s %s: %s is %s: %s", first.Workload, first.Case, first.Variant, first.Status, first.Reason)
	if len(broken) > 1 {
		message += fmt.Sprintf("\nand %d more rows are imprecise, wrong or failed", len(broken)-1)
	}
	return CheckFailure(message)
}

// StdoutIsClosed reports whether err is a write to a closed pipe on stdout, as after `| head`.
func StdoutIsClosed(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE)
}

// WithPrintError joins the errors, but drops a closed stdout: that ends a command silently, and would hide the other.
func WithPrintError(earlier, printErr error) error {
	if earlier != nil && StdoutIsClosed(printErr) {
		return earlier
	}
	return errors.Join(earlier, printErr)
}
