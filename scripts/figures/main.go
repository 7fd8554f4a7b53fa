// Command figures measures the manual's figures on a GPU, and rewrites its tables, the README's chart and
// the example result files. Run it in the root of the repository:
//
//	go build ./cmd/fp4bench && go run ./scripts/figures
//
// A measurement whose file is already in the folder is not repeated. So a run can be resumed, or its
// folder taken to a machine with no GPU.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/fp4bench/fp4bench/internal/atomicfile"
	"github.com/fp4bench/fp4bench/internal/result"
)

const chartPath = "docs/floor.svg"

var examplePaths = []string{"examples/results/h100.json", "examples/results/h100-again.json"}

func main() {
	tool := flag.String("tool", "./fp4bench", "the `binary` to measure with")
	folder := flag.String("folder", "build/figures", "the `folder` for the result files")
	gate := flag.Bool("gate", true, "also run the suite ten times, for the gate's table and the example results")
	flag.Parse()
	if err := run(*tool, *folder, *gate); err != nil {
		fmt.Fprintln(os.Stderr, "figures:", err)
		os.Exit(1)
	}
}

func run(tool, folder string, withGate bool) error {
	wanted, written := measurements, blocks
	if withGate {
		wanted, written = slices.Concat(wanted, gateMeasurements), append(written, gateBlock)
	}
	all, err := measure(tool, folder, wanted)
	if err != nil {
		return err
	}
	for _, b := range written {
		if err := b.rewrite(all); err != nil {
			return err
		}
	}
	if withGate {
		if err := writeExamples(all); err != nil {
			return err
		}
	}
	return atomicfile.Write(chartPath, func(w io.Writer) error { return drawChart(w, all) })
}

func writeExamples(all measured) error {
	for i, path := range examplePaths {
		example := *all.suites()[i]
		example.Device.UUID = "" // it names one card, and says nothing about the figures
		if err := atomicfile.Write(path, example.Write); err != nil {
			return err
		}
	}
	return nil
}

// measured holds result files by the name of their measurement.
type measured map[string]*result.File

func (m measured) suites() (files []*result.File) {
	for _, suite := range suiteRuns() {
		files = append(files, m[suite.name])
	}
	return files
}
