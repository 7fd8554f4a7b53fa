package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/run/gate"
)

// checkCases reads both sides' cases before either runs.
func checkCases(g *gate.Gate, cpu bool) error {
	anyRevisionRead := false
	for _, side := range g.Sides {
		requests, err := readRequests(g.CasesOf(side), cpu)
		if err != nil && side.BorrowsCases {
			return fmt.Errorf("%w\n%s has no cases of its own: a kernel can be gated from the commit after the one that adds it", err, side.Name)
		}
		if err != nil {
			return err
		}
		readsRevision, err := g.CheckFiles(side, pathsIn(requests))
		if err != nil {
			return err
		}
		anyRevisionRead = anyRevisionRead || readsRevision
	}
	if !anyRevisionRead {
		g.Notice("the cases name no kernel or input in the repository, so both sides run the same code")
	}
	return nil
}

// pathsIn lists the files and the folders of headers that the requests read.
func pathsIn(requests []bench.Request) (paths []string) {
	for _, request := range requests {
		paths = append(paths, request.Case.Files()...)
	}
	for _, kernel := range kernelsOf(requests...) {
		paths = append(paths, kernel.Files()...)
		for _, option := range kernel.Options {
			if folder, includes := strings.CutPrefix(option, "-I"); includes {
				paths = append(paths, folder)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
