package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/run/verify"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

type verifyOptions struct {
	device   string
	large    bool
	variants []string
	seed     uint64
	shard    shardFlag
	kernels  caseflags.Kernels
	worker   workerFlags
}

func newVerifyCommand() *cobra.Command {
	o := &verifyOptions{}
	cmd := &cobra.Command{
		Use:   "verify [WORKLOAD | FILE.py]...",
		Short: "Check every variant on edge cases, with no timing",
		Example: `  fp4bench verify
  fp4bench verify cast --large
  fp4bench verify --kernel mine.cu
  fp4bench verify rmsnorm_quant.py --kernel fused.py
  compute-sanitizer fp4bench verify --shard 2/8`,
		ValidArgs: registry.Names(),
		RunE:      o.run,
	}
	addDeviceFlag(cmd, &o.device)
	addSeedFlag(cmd, &o.seed)
	cmd.Flags().BoolVar(&o.large, "large", false, "add sizes past 2^31 elements, which need a GPU with 52 GB free")
	cmd.Flags().StringSliceVar(&o.variants, "variant", nil, "check only the variants with these `names`")
	cmd.Flags().Var(&o.shard, "shard", "check only part i of n, with i from 1")
	o.kernels.Register(cmd.Flags())
	completePeers(cmd, registry.Names()...)
	o.worker.register(cmd)
	return cmd
}

func (o *verifyOptions) run(cmd *cobra.Command, args []string) error {
	choice, err := device.ParseChoice(o.device)
	if err != nil {
		return err
	}
	if o.large && choice.CPU {
		return errors.New("--large needs a GPU: leave it out on the CPU")
	}
	choice.Fallback = choice.Fallback && !o.large
	workloads := slices.Compact(slices.Sorted(slices.Values(args)))
	if len(args) == 0 {
		workloads = registry.Names()
	}
	kernels, err := o.kernels.Read(noticesOf(cmd), workloads...)
	if err != nil {
		return err
	}
	names, defined, err := o.readDefinitions(cmd, args)
	if err != nil {
		return err
	}
	plan, err := verify.NewPlan(verify.Options{
		Workloads: names, Custom: defined, Variants: o.variants, Kernels: kernels, Precision: o.kernels.Precision(), Large: o.large, Shard: o.shard.Shard,
	})
	if err != nil {
		return err
	}
	r := baseRunner(cmd, choice, o.worker, report.Verification)
	r.Options.Seed, r.Options.Verify = o.seed, true
	return r.RunSelected(cmd.Context(), func(dev device.Device) (suite.Selection, error) {
		selection, err := plan.Select(dev)
		if err == nil && len(selection.Requests()) == 0 && o.shard.given() {
			noticesOf(cmd)(fmt.Sprintf("shard %s has no case, as there are only %d", &o.shard, len(selection.Whole)))
		}
		return selection, err
	})
}

// readDefinitions reads the arguments that are files, and gives every argument's workload name.
func (o *verifyOptions) readDefinitions(cmd *cobra.Command, args []string) (names []string, defined []*workload.Workload, _ error) {
	definitions := o.worker.definitions(cmd)
	for _, arg := range args {
		if !custom.IsFile(arg) {
			names = append(names, arg)
			continue
		}
		if o.large {
			return nil, nil, errors.New("--large has no cases for a custom workload: give large sizes to `fp4bench custom --set`")
		}
		w, err := definitions.Read(arg)
		if err != nil {
			return nil, nil, err
		}
		if !slices.Contains(defined, w) {
			names, defined = append(names, w.Name), append(defined, w)
		}
	}
	return names, defined, nil
}
