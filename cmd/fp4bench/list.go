package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

func newListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the workloads, with their variants and peers",
		Example: "  fp4bench list\n  fp4bench cast --variant direct,tuned",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var listed []report.Workload
			own := &workload.Workload{Name: custom.Command, Summary: custom.Summary, Variants: custom.Builtins}
			for _, w := range append(slices.Clone(registry.Workloads), own) {
				workload := report.Workload{Name: w.Name, Summary: w.Summary}
				for _, v := range w.Variants {
					workload.Variants = append(workload.Variants, report.Variant{Name: v.Name, Summary: v.Summary, OnlyWhenNamed: v.OnlyWhenNamed})
				}
				for _, p := range peers.Known {
					if p.Covers(w.Name) {
						workload.Peers = append(workload.Peers, report.Variant{Name: p.Name, Summary: p.Summaries[w.Name] + " (pip install " + p.Package + ")"})
					}
				}
				listed = append(listed, workload)
			}
			return report.Workloads(cmd.OutOrStdout(), listed)
		},
	}
}
