// Command costs keeps the cost model's table true to a GPU. Run it in the root of the repository:
//
//	go run ./scripts/costs record [WORKLOAD...]   times the candidates of each case whose choice is not yet timed; needs the GPU
//	go run ./scripts/costs fit [NAME...]          fits the table to those timings, or only the kernels and decoders so named
//	go run ./scripts/costs report                 shows how far the choices are from the fastest candidates
//
// They are the H100's, unless -gpu h200 comes first.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
)

func main() {
	gpu := flag.String("gpu", "h100", "the `name` of the timings and the table: h100 or h200")
	flag.Parse()
	timings, table := "scripts/costs/"+*gpu+".jsonl", "internal/ops/"+*gpu+".json"
	var err error
	switch flag.Arg(0) {
	case "record":
		err = record(context.Background(), *gpu, timings, flag.Args()[1:])
	case "fit":
		err = fit(timings, table, flag.Args()[1:])
	case "report":
		err = report(os.Stdout, timings)
	default:
		err = fmt.Errorf("there is no command %q: choose from record, fit, report", flag.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "costs:", err)
		os.Exit(1)
	}
}
