package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func newReportCommand() *cobra.Command {
	var format string
	var explain bool
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Render saved results",
		Long:  "Render saved results. No GPU is needed.\nSeveral files, or a folder of them, appear side by side.\nA folder of shards is joined into one run.",
		Example: `  fp4bench report run.json --format markdown
  fp4bench report h100.json b200.json --format html > report.html`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("report needs a result file: make one with `fp4bench suite -o FILE`")
			}
			runs := report.Runs{Implied: suite.Defaults(registry.Workloads)}
			for _, path := range paths {
				files, err := result.Load(path)
				if err != nil {
					return err
				}
				runs.Files = append(runs.Files, files...)
			}
			runs.Files = result.JoinIfWhole(runs.Files)
			for _, run := range runs.Files {
				warnOfGaps(cmd.ErrOrStderr(), run)
			}
			warnOfIdleExplain(cmd, explain, format)
			return writeRuns(cmd.OutOrStdout(), runs, format, explain)
		},
	}
	addFormatFlag(cmd, &format, report.FormatNames(true))
	addExplainFlag(cmd, &explain)
	return cmd
}

func addExplainFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "explain", false, "also show each variant's launches and configurations")
}

func warnOfIdleExplain(cmd *cobra.Command, explain bool, format string) {
	if explain && !report.CanExplain(format) {
		noticesOf(cmd)("--explain adds to a table or to markdown; the result file always has its facts")
	}
}

func writeRuns(w io.Writer, runs report.Runs, format string, explain bool) error {
	if err := report.FormatNamed(format).Runs(w, runs); err != nil || !explain {
		return err
	}
	return report.Explain(w, runs.Files, format)
}

func warnOfGaps(stderr io.Writer, run *result.File) {
	if err := run.CheckWhole(); err != nil {
		notify(stderr, "warning: "+err.Error())
	}
	for _, f := range run.Parts() {
		if !f.Complete {
			notify(stderr, "warning: "+f.Path+" is incomplete, so only its finished rows are shown")
		}
	}
}

// newResultCommands are the commands that a CI job uses: they make result files, and judge them.
func newResultCommands() []*cobra.Command {
	return []*cobra.Command{newSuiteCommand(&suiteOptions{}), newCompareCommand(), newGateCommand(), newReportCommand()}
}
