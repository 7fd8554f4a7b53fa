package synth

import (
	"bytes"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Passes are consecutive passes, each with input of its own. Pass 0 has the input that --dump shows.
type Passes struct {
	First uint64
	Count int64
	// Data, if set, is a kind of package hard, in place of a case's ordinary values.
	Data string
}

// OnlyFirst is pass 0 alone.
var OnlyFirst = Passes{Count: 1}

// OfPass derives the tensor's stream for one pass.
func (s Stream) OfPass(number uint64) Stream {
	if number == 0 {
		return s
	}
	return Stream((^s).Bits(int64(number)))
}

// draws is the kernel parameters for writing one tensor per pass, of the given number of elements, to the operand
// "drawn".
func (s Stream) draws(passes Passes, elements int64) kernels.Draws {
	return kernels.Draws{Output: kernels.At("drawn"), Count: elements, Key: uint64(s), FirstPass: passes.First}
}

// FillNormal fills a BF16, F16 or F32 buffer with Normal numbers for each of the passes, one after another.
func (s Stream) FillNormal(dev device.Device, dst device.Buffer, dtype tensor.DType, deviation float32, passes Passes) error {
	each := dst.Split(passes.Count)
	elements := each.Size / dtype.Size()
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return gpu.Launch(device.Buffers{"drawn": dst}, launch.Launch{
			Kernel: kernels.FillNormal(launch.TypeOf(dtype)), Config: gpu.Facts().StridedEach(elements, passes.Count),
			Params: kernels.FillNormalParams{Draws: s.draws(passes, elements), Step: deviation / bellDeviation},
		})
	}
	for pass := range passes.Count {
		own, data := s.OfPass(passes.First+uint64(pass)), each.At(pass).Bytes()
		parallel.For(elements, device.CPUGrain, func(start, end int64) {
			for i := start; i < end; i++ {
				dtype.Store(data, i, dtype.Encode(own.Normal(i, deviation)))
			}
		})
	}
	return nil
}

// FillShuffled gives pass 0 the real tensor, and every other pass a copy rotated by whole blocks, with random signs.
// That preserves the magnitudes and the block scales, and makes an earlier pass's output useless.
func (s Stream) FillShuffled(dev device.Device, dst, original device.Buffer, dtype tensor.DType, passes Passes) error {
	elements := original.Size() / dtype.Size()
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		return gpu.Launch(device.Buffers{"drawn": dst, "original": original}, launch.Launch{
			Kernel: kernels.Shuffle(dtype.Size()), Config: gpu.Facts().StridedEach(elements, passes.Count),
			Params: kernels.ShuffleParams{Draws: s.draws(passes, elements), Original: kernels.At("original")},
		})
	}
	signBit := 8*dtype.Size() - 1
	for pass := range passes.Count {
		number, data := passes.First+uint64(pass), dst.Split(passes.Count).At(pass).Bytes()
		if number == 0 {
			copy(data, original.Bytes())
			continue
		}
		own := s.OfPass(number)
		shift := int64(uint64(own)%uint64(elements)) / kernels.ShuffleBlock * kernels.ShuffleBlock
		parallel.For(elements, device.CPUGrain, func(start, end int64) {
			for i := start; i < end; i++ {
				dtype.Store(data, i, dtype.Load(original.Bytes(), (i+shift)%elements)^uint32(own.Bits(i)>>63<<signBit))
			}
		})
	}
	return nil
}

// WriteEach gives every pass the same tensors, for verify's special data.
func WriteEach(dev device.Device, dst device.Buffers, tensors tensor.Host, passes Passes) error {
	for name, data := range tensors {
		if err := dev.Write(dst[name], bytes.Repeat(data, int(passes.Count))); err != nil {
			return err
		}
	}
	return nil
}
