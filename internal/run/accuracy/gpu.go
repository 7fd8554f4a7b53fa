package accuracy

import (
	"context"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// groupFigureBytes is the size of the per-warp statistics that kernels/reference/loss.cuh writes for one group along K.
const groupFigureBytes = quant.BandRows / kernels.WarpLanes * kernels.WarpFigures * 8

// runOnGPU reads the weights on worker goroutines. The workers hand each band to the calling goroutine, the only one
// that may use the GPU.
func (s *survey) runOnGPU(ctx context.Context, gpu device.Launcher) error {
	figureBytes := tensor.CeilDiv(s.widestK, quant.NVFP4.Block()) * groupFigureBytes // no scheme has smaller groups
	return device.WithScratch(gpu, s.bandBytes()+figureBytes, func(scratch device.Buffer) error {
		buffers := device.Buffers{"band": scratch.Slice(0, s.bandBytes()), "figures": scratch.Slice(s.bandBytes(), figureBytes)}
		work, finished := make(chan func()), make(chan error)
		handOver := func(meters []*meter, band []float32) error {
			measured := make(chan error)
			work <- func() { measured <- measureOnGPU(gpu, buffers, meters, band) }
			return <-measured
		}
		go func() { finished <- s.run(ctx, handOver) }()
		for {
			select {
			case do := <-work:
				do()
			case err := <-finished:
				return err
			}
		}
	})
}

func measureOnGPU(gpu device.Launcher, buffers device.Buffers, meters []*meter, band []float32) error {
	if err := gpu.Write(buffers["band"], tensor.View[byte](band)); err != nil {
		return err
	}
	for _, m := range meters {
		if err := gpu.Launch(buffers, m.launch(int64(len(band))/m.K)); err != nil {
			return err
		}
		figures, err := device.Download(gpu, buffers["figures"].Slice(0, m.Groups()*groupFigureBytes))
		if err != nil {
			return err
		}
		for warp := range slices.Chunk(tensor.View[float64](figures), kernels.WarpFigures) {
			m.add(totals{
				noise: warp[kernels.WarpNoise], largest: math.Float64bits(warp[kernels.WarpLargestError]),
				clipped: int64(warp[kernels.WarpClipped]), flushed: int64(warp[kernels.WarpFlushed]),
			})
		}
	}
	return nil
}

func (m *meter) launch(rows int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.ReferenceLoss(launch.TypeOf(m.fp4.DType)),
		Config: launch.Config{Grid: launch.Dim{X: m.Groups()}, Block: launch.Dim{X: quant.BandRows}},
		Params: kernels.ReferenceLossParams{
			Band: kernels.At("band"), Figures: kernels.At("figures"), Rows: rows, K: m.K, Group: m.Group,
			Kind: m.Kernel().ReferenceKind, Bits: int32(m.Format.Bits()), Rule: m.fp4.ReferenceRule(), GlobalScale: m.fp4.Global,
		},
	}
}
