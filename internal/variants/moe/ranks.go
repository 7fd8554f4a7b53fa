package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var ranksFlag = sweep.Flag{Name: "ep", Usage: "`counts` of expert-parallel ranks; one rank's even share is timed", Default: "1"}

// onOneRank turns layers into what one expert-parallel rank runs of them. The results are ordinary cases, each once.
func onOneRank(layers []sweep.Case) (all []sweep.Case, _ error) {
	seen := map[string]bool{}
	for _, c := range layers {
		ranks, experts, topK := c.Int(ranksFlag.Name), c.Int("experts"), c.Int("top-k")
		c.Params = slices.DeleteFunc(slices.Clone(c.Params), func(p sweep.Param) bool { return p.Name == ranksFlag.Name })
		switch {
		case ranks == 1:
		case experts%ranks != 0:
			return nil, fmt.Errorf("--ep %d must divide the %d experts", ranks, experts)
		case c.Text(routingFlag.Name) != uniform || c.Path(routingFlag.Name) != "":
			return nil, fmt.Errorf("--ep gives each rank an even share, so it needs --routing %s", uniform)
		case topK%ranks == 0:
			c = c.With("experts", experts/ranks).With("top-k", topK/ranks)
		default: // a row for each assignment, as an all-to-all delivers them
			c = c.With("experts", experts/ranks).With("top-k", 1).With("tokens", tensor.CeilDiv(c.Int("tokens")*topK, ranks))
		}
		if !seen[c.String()] {
			seen[c.String()], all = true, append(all, c)
		}
	}
	return all, nil
}
