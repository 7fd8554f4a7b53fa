// Package registry lists the workloads.
package registry

import (
	"fmt"
	"strings"

	"github.com/fp4bench/fp4bench/internal/variants/cast"
	"github.com/fp4bench/fp4bench/internal/variants/ffn"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/variants/quantize"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Workloads is every workload, in the order that commands show them.
var Workloads = []*workload.Workload{cast.Workload, gemv.Workload, ffn.Workload, moe.Workload, quantize.Workload}

// Names lists the workloads' names.
func Names() []string {
	names := make([]string, len(Workloads))
	for i, w := range Workloads {
		names[i] = w.Name
	}
	return names
}

// Find is the workload of that name.
func Find(name string) (*workload.Workload, error) {
	for _, w := range Workloads {
		if w.Name == name {
			return w, nil
		}
	}
	return nil, fmt.Errorf("there is no workload %q: choose from %s", name, strings.Join(Names(), ", "))
}
