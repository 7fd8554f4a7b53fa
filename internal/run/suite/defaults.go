package suite

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Defaults lets a row saved before a flag existed match a row with that flag's default. For a parameter that
// this build does not know, any value matches.
func Defaults(workloads []*workload.Workload) result.Implied {
	defaults := map[[2]string][]string{}
	for _, w := range workloads {
		onGPU, _ := w.Expand(nil, false) // defaults are always valid
		onCPU, _ := w.Expand(nil, true)
		for _, flag := range w.Flags {
			values := []string{flag.DefaultOn(false)}
			for _, c := range slices.Concat(onGPU, onCPU) {
				values = append(values, c.Text(flag.Name))
			}
			defaults[[2]string{w.Name, flag.Name}] = values
		}
	}
	return func(workload, param, value string) bool {
		values, known := defaults[[2]string{workload, param}]
		return !known || slices.Contains(values, value)
	}
}
