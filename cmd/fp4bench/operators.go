package main

import (
	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/run/operators"
)

// newOperatorsCommand is what fp4bench.torch talks to.
func newOperatorsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "operators", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return operators.Serve(cmd.InOrStdin(), cmd.OutOrStdout()) },
	}
}
