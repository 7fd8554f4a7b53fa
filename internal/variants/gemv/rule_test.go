package gemv

import (
	"flag"
	"fmt"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
)

var (
	ruleShapes     = flag.String("shape", "4096x4096,8192x28672,8192x1280,14336x512", "BenchmarkTheRule's shapes")
	ruleBatches    = flag.String("batch", "1,16,32,64,128,256,1024", "its batches")
	ruleWeights    = flag.String("weights", "int4", "its formats")
	ruleCandidates = flag.Int("candidates", 10, "the most wgmma tilings that it times")
)

// BenchmarkTheRule times the cost model's choice beside the other candidates, for fitting its constants.
func BenchmarkTheRule(b *testing.B) {
	gpu := benchtest.GPU(b)
	cases, err := Workload.Expand(map[string]string{"shape": *ruleShapes, "batch": *ruleBatches, "weights": *ruleWeights, "dtype": "bf16"}, false)
	benchtest.Must(b, err)
	raced := workload.Define("candidates", "", func(p *problem) (plans []workload.Plan, _ error) {
		for _, candidate := range p.op().Candidates(gpu.Facts(), *ruleCandidates) {
			plans = append(plans, p.tunedPlan(gpu, candidate))
		}
		return plans, nil
	})
	fmt.Println("usable SMs by cluster size:", gpu.Facts().ClusterSMs)
	options := bench.Options{Settings: result.Settings{Timing: result.KernelTiming, Cache: result.ColdCache, Rounds: 1}}
	for _, c := range cases {
		file, err := bench.Run(b.Context(), gpu, []bench.Request{{Workload: Workload, Case: c, Variants: []workload.Variant{raced}}}, options)
		benchtest.Must(b, err)
		row := file.Results[0]
		fmt.Printf("%s: %s %s, the fastest in %.2f µs, the roofline %.2f\n", c, row.Status, row.Reason, row.MedianNS/1e3, row.RooflineNS()/1e3)
		for _, candidate := range row.Trials {
			fmt.Printf("%9.2f µs  %s\n", candidate.MedianNS/1e3, candidate.Config)
		}
	}
}
