package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/run/accuracy"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

type accuracyOptions struct {
	device, format, out string
	top                 int
}

func newAccuracyCommand() *cobra.Command {
	o := &accuracyOptions{}
	cmd := &cobra.Command{
		Use:   "accuracy DIR",
		Short: "Measure what each format loses on a 16-bit model's weights",
		Long: `Quantise each linear layer of the 16-bit model in DIR with each scheme, and give
its bits per weight, SQNR, largest error, and the shares clipped and flushed to
zero. This is the error of the weights, and not the quality of the model.`,
		Example: `  fp4bench accuracy Llama-3.1-8B
  fp4bench accuracy Llama-3.1-8B --scheme mxfp4 --recipe torchao,modelopt
  fp4bench accuracy Llama-3.1-8B --format html > accuracy.html`,
		Args: oneFolder,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addSweepFlags(cmd, accuracy.Flags)
	flags.IntVar(&o.top, "top", 20, "show this `count` of each scheme's worst layers; json and csv have all")
	addDeviceFlag(cmd, &o.device)
	addFormatFlag(cmd, &o.format, report.AccuracyFormats)
	flags.StringVarP(&o.out, "out", "o", "", "also save the JSON in this `file`")
	return cmd
}

func (o *accuracyOptions) run(cmd *cobra.Command, args []string) error {
	schemes, err := accuracy.Schemes(sweep.NewValues(accuracy.Flags, givenSweepFlags(cmd, accuracy.Flags), true))
	if err != nil {
		return err
	}
	if o.top < 1 {
		return fmt.Errorf("--top %d is too small: a count is 1 or more", o.top)
	}
	choice, err := device.ParseChoice(o.device)
	if err != nil {
		return err
	}
	return checkpoint.Use(args[0], func(c *checkpoint.Checkpoint) error {
		if err := o.checkOutput(c); err != nil {
			return err
		}
		found, runErr := measureAccuracy(cmd, choice, c, schemes, noticesOf(cmd))
		if found == nil {
			return runErr
		}
		var saveErr error
		if o.out != "" && len(found.Layers) > 0 {
			saveErr = atomicfile.Write(o.out, func(w io.Writer) error { return report.Accuracy(w, "json", found, o.top) })
		}
		return runner.WithPrintError(errors.Join(runErr, saveErr), report.Accuracy(cmd.OutOrStdout(), o.format, found, o.top))
	})
}

func (o *accuracyOptions) checkOutput(c *checkpoint.Checkpoint) error {
	if o.out == "" {
		return nil
	}
	if runner.IsAmong(o.out, c.Files()...) {
		return errors.New("-o would overwrite one of the model's files: choose another path")
	}
	return atomicfile.Check(o.out)
}

func measureAccuracy(cmd *cobra.Command, choice device.Choice, c *checkpoint.Checkpoint, schemes []loss.Scheme, notice func(string)) (*loss.Report, error) {
	dev, err := device.Open(choice, notice)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	progress, erase := startProgress(cmd.ErrOrStderr())
	defer erase()
	return accuracy.Measure(cmd.Context(), dev, c, schemes, progress)
}
