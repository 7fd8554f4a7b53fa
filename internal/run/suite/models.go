package suite

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
)

// Models lists each model that the requests stand for, once.
func Models(requests []bench.Request) (models []result.Model) {
	seen := map[string]bool{}
	for _, request := range requests {
		for _, m := range request.Case.Models {
			if key := fmt.Sprintf("%#v", m); !seen[key] {
				seen[key], models = true, append(models, m)
			}
		}
	}
	return models
}

// LayerWarnings lists each warning of the requests' real layers, once.
func LayerWarnings(requests []bench.Request) (warnings []string) {
	for _, request := range requests {
		for _, warning := range request.Case.Warnings {
			if named := request.Case.Text("checkpoint") + ": " + warning; !slices.Contains(warnings, named) {
				warnings = append(warnings, named)
			}
		}
	}
	return warnings
}
