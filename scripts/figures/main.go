// Command figures measures the manual's figures on a GPU. It rewrites the tables of docs/benchmarks.md, the README's
// table and chart, and the example result files. Run it in the root of the repository:
//
//	go build ./cmd/fp4bench && go run ./scripts/figures [TABLE...]
//
// Without names it does every table but h200.
// A measurement whose file is already in the folder is not repeated. So a run can be resumed, or its
// folder taken to a machine with no GPU.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/result"
)

const chartPath = "docs/floor.svg"

var examplePaths = []string{"examples/results/h100.json", "examples/results/h100-again.json"}

func main() {
	tool := flag.String("tool", "./fp4bench", "the `binary` to measure with")
	folder := flag.String("folder", "build/figures", "the `folder` for the result files")
	flag.Parse()
	if err := run(*tool, *folder, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "figures:", err)
		os.Exit(1)
	}
}

// run goes on past a table that fails, so that one run shows them all.
func run(tool, folder string, names []string) error {
	chosen, err := blocksNamed(names)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	// Otherwise Inductor keeps Triton's cache inside its own, which compilePeers discards.
	triton, err := filepath.Abs(filepath.Join(folder, "triton"))
	if err := errors.Join(err, os.Setenv("TRITON_CACHE_DIR", triton)); err != nil {
		return err
	}
	r := measurer{tool, folder, map[string]error{}}
	var failures []error
	for _, b := range chosen {
		needed, err := r.measure(b.needs())
		if err == nil {
			err = b.rewrite(needed)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func writeChart(all measured) error {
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
	for _, name := range namesOf(suiteRuns) {
		files = append(files, m[name])
	}
	return files
}
