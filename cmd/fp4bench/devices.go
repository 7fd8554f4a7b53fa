package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/report"
)

func newDevicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "devices",
		Short:   "List the devices that --device can name",
		Example: "  fp4bench devices\n  fp4bench cast --device cuda:1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			gpus, err := device.ListGPUs()
			if errors.Is(err, cuda.ErrNoGPU) {
				notify(cmd.ErrOrStderr(), err.Error())
			} else if err != nil {
				return device.Error{Cause: err}
			}
			return report.Devices(cmd.OutOrStdout(), append(gpus, device.NewCPU().Info()))
		},
	}
}
