package quant

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/kernels"
)

// fp4Codec is E2M1 codes, two to a byte along K, with a byte of scale for each block.
type fp4Codec struct{ fp4Scales }

// fp4Scales is what differs between NVFP4 and MXFP4.
type fp4Scales interface {
	// blockScale is the value of a scale's byte, without any global scale.
	blockScale(code uint8) float32
	synthesise(s Shape, host tensor.Host, streamOf func(string) Random)
	setOddScale(s Shape, host tensor.Host, i int64, odd oddScale)
	makeScalesSubnormal(Shape, tensor.Host)
	kernel(Shape) Kernel
}

func (fp4Codec) tensors(s Shape) []tensor.Spec {
	specs := []tensor.Spec{tensor.New("codes", tensor.U8, s.N, s.K/2), tensor.New("scales", tensor.U8, s.N, s.Groups())}
	if s.Format.HasGlobalScale() {
		specs = append(specs, GlobalScale)
	}
	return specs
}

func globalScaleOf(s Shape, host tensor.Host) float32 {
	if !s.Format.HasGlobalScale() {
		return 1
	}
	return tensor.F32.Value(host[GlobalScale.Name], 0)
}

// encoder follows the default recipe.
func (fp4Codec) encoder(s Shape, host tensor.Host, amax float32) (func(int64, []float32), error) {
	recipe, packed, scales, groups := NewFP4(s.Format, Torchao, tensor.F32, amax), host["codes"], host["scales"], s.Groups()
	if s.Format.HasGlobalScale() {
		tensor.F32.SetValue(host[GlobalScale.Name], 0, recipe.Global)
	}
	return func(first int64, band []float32) {
		s.eachGroup(first, band, func(n, g int64, values []float32, codes []uint8) {
			scale := recipe.Scale(Largest(values))
			recipe.Encode(codes, values, scale)
			scales[n*groups+g] = scale.Code
			pairs := packed[(n*s.K+g*s.Group)/2:]
			for i := range len(codes) / 2 {
				pairs[i] = codes[2*i] | codes[2*i+1]<<4
			}
		})
	}, nil
}

func (f fp4Codec) decoder(s Shape, host tensor.Host) func(*Column) {
	codes, scales, global := host["codes"], host["scales"], globalScaleOf(s, host)
	var levelOf [16]float32
	for code := range levelOf {
		levelOf[code] = minifloat.DecodeE2M1(uint8(code))
	}
	return func(c *Column) {
		for g, code := range scales[c.Index*s.Groups():][:s.Groups()] {
			c.Scales[g] = f.blockScale(code) * global
		}
		for i, pair := range codes[c.Index*s.K/2:][:s.K/2] {
			c.Levels[2*i], c.Levels[2*i+1] = levelOf[pair&15], levelOf[pair>>4]
		}
	}
}

func (f fp4Codec) referenceColumn(s Shape, host tensor.Host, n int64, column []float64) {
	codes, scales, global := host["codes"], host["scales"], float64(globalScaleOf(s, host))
	for g := range s.Groups() {
		scale := float64(f.blockScale(scales[n*s.Groups()+g])) * global
		for k := g * s.Group; k < (g+1)*s.Group; k++ {
			column[k] = scale * float64(minifloat.DecodeE2M1(codes[(n*s.K+k)/2]>>(k%2*4)&15))
		}
	}
}

func (fp4Codec) selectColumns(s Shape, host tensor.Host, columns Columns) (tensor.Host, error) {
	selected := tensor.Host{"codes": columns.ofEachRow(host["codes"], s.N, s.K/2), "scales": columns.ofEachRow(host["scales"], s.N, s.Groups())}
	if s.Format.HasGlobalScale() {
		selected[GlobalScale.Name] = host[GlobalScale.Name]
	}
	return selected, nil
}

type nvfp4Scales struct{}

func (nvfp4Scales) blockScale(code uint8) float32 { return minifloat.DecodeE4M3(code) }

func (nvfp4Scales) synthesise(s Shape, host tensor.Host, streamOf func(string) Random) {
	scales, random := host["scales"], streamOf("scales")
	s.eachScale(func(i int64) { scales[i] = minifloat.EncodeE4M3(minifloat.MaxE4M3 / 3.0 * (1 + 2*random.Uniform(i))) })
	tensor.F32.SetValue(host[GlobalScale.Name], 0, 0.1/2688)
}

// setOddScale makes none negative, as NVFP4's scales are unsigned.
func (nvfp4Scales) setOddScale(_ Shape, host tensor.Host, i int64, odd oddScale) {
	if odd != negativeScale {
		host["scales"][i] = map[oddScale]byte{zeroScale: 0, subnormalScale: 3}[odd]
	}
}

// makeScalesSubnormal raises the global scale, so that the weights keep their size.
func (nvfp4Scales) makeScalesSubnormal(s Shape, host tensor.Host) {
	s.eachScale(func(i int64) { host["scales"][i] = byte(1 + i%7) })
	tensor.View[float32](host[GlobalScale.Name])[0] *= 0x1p15
}

func (nvfp4Scales) kernel(s Shape) Kernel {
	return Kernel{
		Source: kernels.NVFP4Source, Decoder: kernels.NVFP4(s.element()), ReferenceKind: kernels.NVFP4Weights,
		TileScalesBytes: kernels.NVFP4ScaleBytes, CodesFollowDType: true,
	}
}

type mxfp4Scales struct{}

func (mxfp4Scales) blockScale(code uint8) float32 { return minifloat.DecodeE8M0(code) }

func (mxfp4Scales) synthesise(s Shape, host tensor.Host, streamOf func(string) Random) {
	scales, random := host["scales"], streamOf("scales")
	s.eachScale(func(i int64) { scales[i] = byte(127 - 8 + random.Bits(i)%3) })
}

// setOddScale has only 2^-127, which is subnormal in f32 and stands for a block of zeros.
func (mxfp4Scales) setOddScale(_ Shape, host tensor.Host, i int64, odd oddScale) {
	if odd != negativeScale {
		host["scales"][i] = 0
	}
}

func (mxfp4Scales) makeScalesSubnormal(s Shape, host tensor.Host) {
	s.eachScale(func(i int64) { host["scales"][i] = byte(127 - 15 - i%3) })
}

func (mxfp4Scales) kernel(s Shape) Kernel {
	return Kernel{
		Source: kernels.MXFP4Source, Decoder: kernels.MXFP4(s.element()), ReferenceKind: kernels.MXFP4Weights,
		TileScalesBytes: kernels.MXFP4ScaleBytes, CodesFollowDType: true,
	}
}
