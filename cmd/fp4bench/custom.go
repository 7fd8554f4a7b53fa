package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/custom"
)

func newCustomCommand() *cobra.Command {
	o := &benchmarkOptions{}
	cmd := &cobra.Command{
		Use:   custom.Command + " FILE.py",
		Short: custom.Summary,
		Long: custom.Summary + `.

The file gives sizes, inputs and a PyTorch reference, which runs eagerly and
under torch.compile. A --kernel names the file's stem as its workload.`,
		Example: `  fp4bench template custom > rmsnorm_quant.py
  fp4bench custom rmsnorm_quant.py --set rows=1,16,256 --kernel fused.py
  fp4bench verify rmsnorm_quant.py --kernel fused.py`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one .py file, and give each size its own --set: `fp4bench template custom` prints such a file")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"py"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			definitions := o.worker.definitions(cmd)
			if o.cases.Workload, err = definitions.Read(args[0]); err != nil {
				return err
			}
			return o.run(cmd)
		},
	}
	cmd.Flags().SortFlags = false
	o.cases.Register(cmd.Flags())
	complete(cmd, "variant", userkernel.Reference, userkernel.Compiled)
	complete(cmd, "baseline", userkernel.Reference, userkernel.Compiled)
	completePeers(cmd)
	o.register(cmd)
	return cmd
}
