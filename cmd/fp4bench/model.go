package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/modeltime"
	"github.com/fp4bench/fp4bench/internal/run/runner"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

type modelOptions struct {
	runFlags
	kernels  caseflags.Kernels
	variants []string
	baseline string
	list     bool
	accuracy bool
	ranks    string
}

func newModelCommand() *cobra.Command {
	o := &modelOptions{}
	cmd := &cobra.Command{
		Use:   "model DIR",
		Short: "Time every linear layer of a model, each in its own format",
		Long: `Time every linear layer of a model's decoder with gemv and moe, each in its own
format, and sum them into a time per token. Shapes and formats come from the
safetensors headers in DIR, or from its config.json where there are no weights.
A sweep runs tuned, and prints one table of formats and batches.`,
		Example: `  fp4bench model Qwen3-30B-A3B-AWQ --list
  fp4bench model Qwen3-8B --weights 16bit,fp8,int4,nvfp4 --batch 1,8,64
  fp4bench model Llama-3.1-8B-AWQ --batch 1,16 --tp 2 -o run.json
  fp4bench model Llama-3.1-8B --weights int4,nvfp4 --kernel mine.cu`,
		Args: oneFolder,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&o.list, "list", false, "print the layers and run nothing")
	addSweepFlags(cmd, modeltime.Flags)
	flags.StringVar(&o.ranks, "ep", "1", "the `count` of expert-parallel ranks, a multiple of --tp; one is timed")
	flags.BoolVar(&o.accuracy, "accuracy", false, "add each format's SQNR on the 16-bit weights in DIR")
	flags.StringSliceVar(&o.variants, "variant", nil, "run only the variants of gemv and moe with these `names`")
	flags.StringVar(&o.baseline, "baseline", "", "the `variant` that speedups refer to (default: the first that runs)")
	complete(cmd, "variant", modeltime.VariantNames()...)
	complete(cmd, "baseline", modeltime.BaselineNames()...)
	o.kernels.Register(flags)
	completePeers(cmd, modeltime.WorkloadNames()...)
	o.register(cmd)
	return cmd
}

func (o *modelOptions) run(cmd *cobra.Command, args []string) error {
	m, err := checkpoint.ReadModel(args[0])
	if err != nil {
		return err
	}
	if m.ExpertRanks, err = count.Parse(o.ranks); err != nil {
		return fmt.Errorf("--ep: %w", err)
	}
	if o.list {
		return o.printLayers(cmd, m)
	}
	kernels, err := o.kernels.Read(noticesOf(cmd), modeltime.WorkloadNames()...)
	if err != nil {
		return err
	}
	options := modeltime.Options{
		Flags: givenSweepFlags(cmd, modeltime.Flags), Variants: o.variants, Baseline: o.baseline, Kernels: kernels,
		LacksFP4Cores: o.lacksFP4Cores, Precision: o.kernels.Precision(),
	}
	selection, err := modeltime.Select(m, options)
	if err != nil {
		return err
	}
	// A sweep has many cases, and most of the time of each is its rounds.
	if len(suite.Models(selection.Whole)) > 1 && o.rounds.value == nil && o.runs.value == nil {
		o.rounds.value = new(compare.FewestRounds)
	}
	r, err := o.newRunner(cmd)
	if err != nil {
		return err
	}
	if runner.Reads(selection.Whole, o.out) {
		return errors.New("-o would overwrite one of the model's files or a --kernel: choose another path")
	}
	if o.accuracy {
		if options.Losses, err = measureLosses(cmd, r.Device, args[0], m, options.Flags); err != nil {
			return err
		}
		if selection, err = modeltime.Select(m, options); err != nil {
			return err
		}
	}
	return r.Run(cmd.Context(), selection)
}

// measureLosses has a row for each format of the sweep.
func measureLosses(cmd *cobra.Command, choice device.Choice, path string, m *model.Model, flags map[string]string) (rows []loss.Row, _ error) {
	schemes, err := modeltime.Schemes(m, flags)
	if err != nil {
		return nil, err
	}
	err = checkpoint.Use(path, func(c *checkpoint.Checkpoint) error {
		found, err := measureAccuracy(cmd, choice, c, schemes, func(string) {}) // the timed run gives the notice of a CPU
		if err == nil {
			rows = found.Schemes
		}
		return err
	})
	return rows, err
}

func (o *modelOptions) printLayers(cmd *cobra.Command, m *model.Model) error {
	for _, name := range []string{"group-size", "act-quant", "accuracy", "out"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--list only prints the layers: leave out --%s", name)
		}
	}
	if o.format == "gobench" {
		return errors.New("--list has no times for gobench: choose table, markdown, json or csv")
	}
	shards, err := count.ParseList(cmd.Flags().Lookup("tp").Value.String())
	if err != nil {
		return fmt.Errorf("--tp: %w", err)
	}
	if len(shards) > 1 {
		return errors.New("--list takes one value of --tp")
	}
	weights, err := listedWeights(cmd)
	if err != nil {
		return err
	}
	listing, err := m.ListAs(shards[0], weights)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Path, err)
	}
	for _, warning := range m.Warnings {
		notify(cmd.ErrOrStderr(), "warning: "+warning)
	}
	return report.Layers(cmd.OutOrStdout(), o.format, listing)
}

// listedWeights is the one value of --weights, if it was given.
func listedWeights(cmd *cobra.Command) (string, error) {
	flags := sweep.NewValues(modeltime.Flags, givenSweepFlags(cmd, modeltime.Flags), false)
	switch chosen := flags.Choices("weights"); {
	case chosen.Err != nil || !flags.Given("weights"):
		return "", chosen.Err
	case len(chosen.Points) > 1:
		return "", errors.New("--list takes one value of --weights")
	default:
		return chosen.Points[0][0].Value, nil
	}
}
