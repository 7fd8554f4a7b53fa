package main

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/run/caseflags"
	"github.com/fp4bench/fp4bench/internal/run/gate"
)

// checkCases reads both sides' cases before either runs.
func checkCases(g *gate.Gate, cpu bool) error {
	anyRevisionRead := false
	for _, side := range g.Sides {
		paths, err := caseflags.Inputs(g.CasesOf(side), cpu)
		if err != nil && side.BorrowsCases {
			return fmt.Errorf("%w\n%s has no cases of its own: a kernel can be gated from the commit after the one that adds it", err, side.Name)
		}
		if err != nil {
			return err
		}
		readsRevision, err := g.CheckFiles(side, paths)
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
