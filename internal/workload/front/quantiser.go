package front

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// QuantiserInputs lists the activations, and their static scale if the format has one.
func QuantiserInputs(format quant.ActQuant, activations tensor.Spec) []tensor.Spec {
	if format.HasGlobalScale() {
		return []tensor.Spec{activations, quant.ActGlobalScale(activations.Name)}
	}
	return []tensor.Spec{activations}
}

// Codes quantises a matrix of activations into its codes and then its row-major scales.
func Codes(dev device.Device, format quant.ActQuant, activations tensor.Spec, scalesName string) Step {
	name, rows, k := activations.Name, activations.Shape[0], activations.Shape[1]
	codes, scales := format.Codes(name, rows, k), format.Scales(name, rows, k)
	scales.Name = scalesName
	step := Step{Reads: QuantiserInputs(format, activations), Writes: []tensor.Spec{codes, scales}}
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		quantiser := actquant.Of(format, name, activations.DType, rows, k)
		step.Run = device.OnGPU(gpu, quantiser.Codes(gpu.Facts(), kernels.At(codes.Name), kernels.At(scales.Name)))
		return step
	}
	step.Run = device.OnCPU(func(host tensor.Host) {
		values := make([]float32, rows*k)
		activations.DType.Widen(values, host[name])
		format.Codec(host, name, k).Quantise(host[codes.Name], host[scales.Name], values)
	})
	return step
}
