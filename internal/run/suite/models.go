package suite

import (
	"fmt"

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
