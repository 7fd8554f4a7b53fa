// Command costs keeps the cost model's table true to a GPU. Run it in the root of the repository:
//
//	go run ./scripts/costs record [WORKLOAD...]   times the candidates of each case whose choice is not yet timed; needs the GPU
//	go run ./scripts/costs fit [NAME...]          fits the table to those timings, or only the kernels and decoders so named
//	go run ./scripts/costs report                 shows how far the choices are from the fastest candidates
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
)

func main() {
	timings := flag.String("timings", "scripts/costs/h100.jsonl", "the `file` of timings")
	table := flag.String("table", "internal/ops/h100.json", "the `file` that fit writes")
	flag.Parse()
	var err error
	switch flag.Arg(0) {
	case "record":
		err = record(context.Background(), *timings, flag.Args()[1:])
	case "fit":
		err = fit(*timings, *table, flag.Args()[1:])
	case "report":
		err = report(os.Stdout, *timings)
	default:
		err = fmt.Errorf("there is no command %q: choose from record, fit, report", flag.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "costs:", err)
		os.Exit(1)
	}
}
