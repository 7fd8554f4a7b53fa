package main

import (
	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func newTemplateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "template WORKLOAD",
		Short: "Print a short kernel to start your own from",
		Example: `  fp4bench template gemv > mine.cu
  fp4bench gemv --kernel mine.cu`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: registry.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			workload, err := registry.Find(append(args, "")[0])
			if err != nil {
				return err
			}
			text, err := userkernel.Template(workload.Name)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}
