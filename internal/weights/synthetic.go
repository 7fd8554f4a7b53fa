package weights

import (
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// SyntheticDeviation is about the standard deviation of synthetic weights, in any format.
const SyntheticDeviation = 0.06

// fp8Deviation puts a block's largest code near E4M3's own.
const fp8Deviation = 128

// normalE4M3 turns a random byte into the code of a normal number.
var normalE4M3 = sync.OnceValue(func() (codes [256]uint8) {
	for i := range codes {
		codes[i] = minifloat.EncodeE4M3(float32(fp8Deviation * math.Sqrt2 * math.Erfinv((float64(i)+0.5)/128-1)))
	}
	return codes
})

// Synthesise fills the Tensors, each from the stream of its name. Scales vary threefold or so.
func (s Shape) Synthesise(host device.Host, streamOf func(tensorName string) synth.Stream) {
	specs := s.Tensors()
	codes, scales, random := host[specs[0].Name], host["scales"], streamOf("scales")
	streamOf(specs[0].Name).FillBits(codes)
	var setScale func(i int64)
	switch s.Format {
	case NVFP4:
		setScale = func(i int64) { scales[i] = minifloat.EncodeE4M3(minifloat.MaxE4M3 / 3.0 * (1 + 2*random.Uniform(i))) }
		tensor.F32.SetValue(host[GlobalScale.Name], 0, 0.1/2688)
	case MXFP4:
		setScale = func(i int64) { scales[i] = byte(127 - 8 + random.Bits(i)%3) }
	case FP8:
		setScale = func(i int64) { tensor.F32.SetValue(scales, i, SyntheticDeviation/fp8Deviation*(0.5+random.Uniform(i))) }
		makeNormal(codes)
	default:
		typical := 0.16 / float32(int(1)<<s.Format.Bits())
		setScale = func(i int64) { s.DType.SetValue(scales, i, typical*(0.5+random.Uniform(i))) }
		streamOf("qzeros").FillBits(host["qzeros"])
	}
	parallel.For(specs[1].Elements(), device.CPUGrain, func(start, end int64) {
		for i := start; i < end; i++ {
			setScale(i)
		}
	})
}

func makeNormal(random []byte) {
	codes := normalE4M3()
	parallel.For(int64(len(random)), device.CPUGrain, func(start, end int64) {
		part := random[start:end]
		for i, bits := range part {
			part[i] = codes[bits]
		}
	})
}
