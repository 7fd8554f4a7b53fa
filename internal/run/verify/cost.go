package verify

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// A case's cost is counted in bytes moved. The other terms convert to that.
const (
	// planOverheadBytes stands for the allocations, launches and synchronisations of checking one plan.
	planOverheadBytes = 1 << 20
	// operationsPerByte weighs the reference GEMM, which uses no tensor cores.
	operationsPerByte = 32
)

// tilingsPerCase is about how many plans a tuned variant has in a workload.EveryTiling case.
var tilingsPerCase = map[string]int64{"gemv": 28, "ffn": 15, "moe": 5}

// cost is the suite.Cost of checking a case. It opens the problem on the CPU, so that it is the same on every machine.
func cost(request bench.Request) (int64, error) {
	problem, err := request.Workload.Open(request.Case, device.NewCPU(), 0)
	if err != nil {
		return 0, err
	}
	perPlan := planOverheadBytes + problem.BytesMoved()
	if p, multiplies := problem.(workload.WithComputeBound); multiplies {
		perPlan += int64(p.ComputeBound().Operations / operationsPerByte)
	}
	plans := int64(len(request.Variants))
	if slices.Contains(request.Case.Params, workload.EveryTiling) {
		plans += tilingsPerCase[request.Workload.Name]
	}
	return perPlan * plans, nil
}
