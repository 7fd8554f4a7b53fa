package main

import (
	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func newListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the workloads and their variants",
		Example: "  fp4bench list\n  fp4bench cast --variant direct,tuned",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report.Workloads(cmd.OutOrStdout(), registry.Workloads)
		},
	}
}
