package main

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func newTemplateCommand() *cobra.Command {
	var language, peer string
	cmd := &cobra.Command{
		Use:   "template WORKLOAD",
		Short: "Print a short kernel, or a custom workload, to start your own from",
		Example: `  fp4bench template gemv > mine.cu
  fp4bench template gemv --lang triton > other.py
  fp4bench gemv --kernel mine.cu --kernel other.py
  fp4bench template moe --peer humming > adapted.py
  fp4bench template custom > rmsnorm_quant.py`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: append(registry.Names(), custom.Command),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("peer") {
				return printWrapper(cmd, peer, append(args, gemv.Workload.Name)[0])
			}
			if slices.Contains(args, custom.Command) {
				if cmd.Flags().Changed("lang") {
					return errors.New("a custom workload is defined in PyTorch: leave out --lang")
				}
				_, err := cmd.OutOrStdout().Write(custom.Template)
				return err
			}
			workload, err := registry.Find(append(args, "")[0])
			if err != nil {
				return err
			}
			text, err := userkernel.Template(workload.Name, language)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
	addChoiceFlag(cmd, &language, "lang", "what it is written in", userkernel.Languages...)
	cmd.Flags().StringVar(&peer, "peer", "", "print the wrapper of the library with this `name`, by default for gemv")
	complete(cmd, "peer", peers.Names(registry.Names()...)...)
	cmd.MarkFlagsMutuallyExclusive("lang", "peer")
	return cmd
}

func printWrapper(cmd *cobra.Command, name, workload string) error {
	peer, err := peers.Find(strings.ToLower(name), workload)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), peer.Wrapper(workload))
	}
	return err
}
