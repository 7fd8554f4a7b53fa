package gemv

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

const narrowestTile = 256

func atomicPlans(p *problem) ([]workload.Plan, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	if p.data == cancelling {
		return nil, workload.Unsupported("partial sums past f16's range, which its 16-bit output cannot hold")
	}
	if p.Format.IsFP8() && p.K%p.PerWord() != 0 {
		return nil, workload.Unsupported("FP8 columns that do not start on a word")
	}
	var plans []workload.Plan
	for _, tileK := range []int64{64, 32} {
		kernel := kernels.GemvAtomic(p.Kernel().Source, launch.TypeOf(p.DType), tileK)
		if _, missing := kernel.Find(); missing != nil || !p.Format.HasByteScales() && !p.OneScaleSpans(tileK) {
			continue
		}
		plan := workload.Plan{
			Operands: append(workload.Reads(p.Inputs()...), workload.Writes(p.output())),
			Check:    p.checker(p.plainRounding(), p.sumsTolerance(float64(tensor.CeilDiv(p.K, tileK)))),
		}
		gpu, onGPU := p.dev.(device.Launcher)
		if !onGPU {
			plan.Config, plan.Run = fmt.Sprintf("tiles of %d", tileK), p.sumTilesOnCPU(tileK)
			return []workload.Plan{plan}, nil
		}
		for _, tileN := range []int64{512, narrowestTile, 1024, 2048} {
			if tileN > narrowestTile && tileN/2 >= p.N {
				continue // it would only add idle threads to a narrower one
			}
			tiles := launch.Launch{
				Kernel: kernel,
				Config: launch.Config{
					Grid:  launch.Dim{X: tensor.CeilDiv(p.K, tileK), Y: tensor.CeilDiv(p.N, tileN), Z: p.batch},
					Block: launch.Dim{X: tileN / kernels.AtomicThreadColumns},
				},
				Params: kernels.GemvAtomicParams{Weights: p.Source(), A: kernels.At("a"), Output: kernels.At("output")},
			}
			plan.Config = fmt.Sprintf("tiles of %dx%d", tileK, tileN)
			plan.Run = func(b device.Buffers) error {
				if err := gpu.Set(b["output"], 0); err != nil {
					return err
				}
				return gpu.Launch(b, tiles)
			}
			plans = append(plans, plan)
		}
	}
	return plans, nil
}
