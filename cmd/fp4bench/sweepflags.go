package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// addSweepFlags registers sweep flags on a command that is not a workload's, such as model or accuracy.
func addSweepFlags(cmd *cobra.Command, flags []sweep.Flag) {
	for _, flag := range flags {
		cmd.Flags().String(flag.Name, flag.Default, flag.Help())
		if len(flag.Choices) > 0 {
			complete(cmd, flag.Name, flag.Choices...)
		}
	}
}

// givenSweepFlags returns the values of the sweep flags that the user set.
func givenSweepFlags(cmd *cobra.Command, flags []sweep.Flag) map[string]string {
	given := map[string]string{}
	for _, flag := range flags {
		if cmd.Flags().Changed(flag.Name) {
			given[flag.Name] = cmd.Flags().Lookup(flag.Name).Value.String()
		}
	}
	return given
}

// oneFolder is the Args of a command that takes a model's folder.
func oneFolder(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("name one model's folder, as in `%s Llama-3.1-8B`", cmd.CommandPath())
	}
	return nil
}
