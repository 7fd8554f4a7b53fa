package checkpoint_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

// expectedDigests returns the digests by folder and by layer.
func expectedDigests(t *testing.T) (digests map[string]map[string]string) {
	t.Helper()
	text, err := os.ReadFile(sample("expected.json"))
	benchtest.Must(t, err)
	benchtest.Must(t, json.Unmarshal(text, &digests))
	return digests
}

func TestWeightsAreExactlyTheLibrarys(t *testing.T) {
	for folder, layers := range expectedDigests(t) {
		for name, want := range layers {
			values := valuesOf(t, layerOf(t, sample(folder), name))
			for i, x := range values {
				if folder == "qwen3-moe-awq" {
					x = tensor.F16.Round(x)
				}
				if x == 0 {
					x = 0 // and not -0
				}
				values[i] = x
			}
			if got := fmt.Sprintf("%x", sha256.Sum256(tensor.View[byte](values))); got != want {
				t.Errorf("%s of %s differs", name, folder)
			}
		}
	}
}

// pack packs a matrix of codes into words, along its rows or along its columns.
func pack(rows, columns, bits int64, alongRows bool, code func(row, column int64) int64) stored {
	s := zeros(tensor.I32, rows, tensor.CeilDiv(columns*bits, 32))
	if alongRows {
		s = zeros(tensor.I32, tensor.CeilDiv(rows*bits, 32), columns)
	}
	for i := range rows * columns {
		row, column := i/columns, i%columns
		word, bit := row*s.shape[1]+column*bits/32, column*bits%32
		if alongRows {
			word, bit = row*bits/32*columns+column, row*bits%32
		}
		tensor.View[uint32](s.data)[word] |= uint32(code(row, column)&(1<<bits-1)) << bit
	}
	return s
}

func filled(dtype tensor.DType, rows, columns int64, value func(row, column int64) float32) stored {
	s := zeros(dtype, rows, columns)
	for i := range rows * columns {
		dtype.SetValue(s.data, i, value(i/columns, i%columns))
	}
	return s
}

func signed(rows, columns int64, value func(row, column int64) int64) stored {
	s := zeros(tensor.I8, rows, columns)
	for i := range rows * columns {
		s.data[i] = byte(value(i/columns, i%columns))
	}
	return s
}

// The samples are all 4-bit, in whole groups. This packs other widths, a short last group and a zero point of 0.
func TestOtherWidthsGroupsAndOrders(t *testing.T) {
	const k, n, group, groups = 208, 48, 64, 4
	random := rand.New(rand.NewPCG(1, 2))
	for _, bits := range []int64{2, 4, 8} {
		places := random.Perm(k)
		index := zeros(tensor.I32, k)
		for i, place := range places {
			tensor.View[uint32](index.data)[i] = uint32(place / group)
		}
		code := func(i, j int64) int64 { return (7*i + 13*j + i*j/5) % (1 << bits) }
		zero := func(g, j int64) int64 { return (3*g + j) % (1 << bits) }
		scale := func(g, j int64) float32 { return float32(1+g+j) / 64 }
		var want []float32
		for at := range int64(n * k) {
			i, j := at%k, at/k
			g := int64(places[i] / group)
			want = append(want, float32(code(i, j)-zero(g, j))*scale(g, j))
		}
		scheme := `{"quantization_config": {"config_groups": {"g": {"weights": {"num_bits": %d, "group_size": 64, "actorder": "group"}}}}}`
		borrowed := pack(groups, n, bits, false, zero)
		for i := range tensor.View[uint32](borrowed.data) {
			tensor.View[uint32](borrowed.data)[i] -= map[int64]uint32{2: 0x55555555, 4: 0x11111111, 8: 0x01010101}[bits]
		}
		drafts := map[string]draft{
			"GPTQ v1": {fmt.Sprintf(`{"quantization_config": {"quant_method": "gptq", "bits": %d, "group_size": 64}}`, bits), map[string]stored{
				"l.qweight": pack(k, n, bits, true, code), "l.scales": filled(tensor.F16, groups, n, scale), "l.g_idx": index,
				"l.qzeros": pack(groups, n, bits, false, func(g, j int64) int64 { return zero(g, j) - 1 }),
			}},
			"one to a byte": {fmt.Sprintf(scheme, bits), map[string]stored{
				"l.weight": signed(n, k, func(j, i int64) int64 { return code(i, j) - 1<<(bits-1) }), "l.weight_g_idx": index,
				"l.weight_scale":      filled(tensor.BF16, n, groups, func(j, g int64) float32 { return scale(g, j) }),
				"l.weight_zero_point": signed(n, groups, func(j, g int64) int64 { return zero(g, j) - 1<<(bits-1) }),
			}},
			"GPTQModel v1": {fmt.Sprintf(`{"quantization_config": {"quant_method": "gptq", "bits": %d, "group_size": 64,
				"meta": {"quantizer": ["gptqmodel:5.6.0"]}}}`, bits), map[string]stored{
				"l.qweight": pack(k, n, bits, true, code), "l.scales": filled(tensor.F16, groups, n, scale), "l.g_idx": index, "l.qzeros": borrowed,
			}},
			"compressed-tensors": {fmt.Sprintf(scheme, bits), map[string]stored{
				"l.weight_packed": pack(n, k, bits, false, func(j, i int64) int64 { return code(i, j) }), "l.weight_g_idx": index,
				"l.weight_scale":      filled(tensor.BF16, n, groups, func(j, g int64) float32 { return scale(g, j) }),
				"l.weight_zero_point": pack(n, groups, bits, true, func(j, g int64) int64 { return zero(g, j) }),
			}},
		}
		for name, d := range drafts {
			if l := layerOf(t, d.save(t), "l"); !l.ActOrder || !slices.Equal(valuesOf(t, l), want) {
				t.Errorf("%s in %d bits differs", name, bits)
			}
		}
	}
}

func TestBytesWithAScaleForEachRowOrForAll(t *testing.T) {
	half := func(rows int64) stored {
		return filled(tensor.BF16, rows, 1, func(row, _ int64) float32 { return float32(row+1) / 2 })
	}
	d := draft{tensors: map[string]stored{
		"int.weight": {tensor.I8, []int64{2, 3}, []byte{0x80, 0xff, 0, 1, 0x7f, 2}}, "int.weight_scale": half(2),
		"fp8.weight": {tensor.E4M3, []int64{2, 1}, []byte{0x38, 0xc0}}, "fp8.weight_scale": half(1),
	}}
	for name, want := range map[string][]float32{"int": {-64, -0.5, 0, 1, 127, 2}, "fp8": {0.5, -1}} {
		if got := valuesOf(t, layerOf(t, d.save(t), name)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestStackedExpertsReadAlikeEitherWayRound(t *testing.T) {
	const hidden, inter = 6, 3 // gate+up is square, so only down tells
	for _, transposed := range []bool{false, true} {
		d := draft{tensors: map[string]stored{
			expertLayer + ".gate_up_proj": counting(tensor.F32, 2*inter, hidden, transposed),
			expertLayer + ".down_proj":    counting(tensor.F32, hidden, inter, transposed),
		}}
		experts, err := open(t, d.save(t)).Experts(expertLayer)
		benchtest.Must(t, err)
		for _, l := range experts.Each[1].Layers() {
			if got := valuesOf(t, l); !slices.IsSorted(got) || got[0] != float32(l.K*l.N) || experts.Each[1].Inter != inter {
				t.Errorf("%s, transposed %t: got %v", l.Name, transposed, got)
			}
		}
	}
}

// counting is a stack of two matrices whose elements all differ from their neighbours, as it is or transposed.
func counting(dtype tensor.DType, rows, columns int64, transposed bool) stored {
	s := zeros(dtype, 2, rows, columns)
	for i := range 2 * rows * columns {
		at := i
		if expert, row, column := i/(rows*columns), i/columns%rows, i%columns; transposed {
			s.shape, at = []int64{2, columns, rows}, (expert*columns+column)*rows+row
		}
		if dtype.IsFloat() {
			dtype.SetValue(s.data, at, float32(i))
		} else {
			s.data[at] = byte(i % 113)
		}
	}
	return s
}

func TestStackedQuantisedExpertsReadAlikeEitherWayRound(t *testing.T) {
	const hidden, inter = 384, 256
	for format, tensorsOf := range map[string]func(n, k int64, transposed bool) map[string]stored{
		"fp8": func(n, k int64, transposed bool) map[string]stored {
			return map[string]stored{"": counting(tensor.E4M3, n, k, transposed), "_scale_inv": counting(tensor.F32, n/128, k/128, transposed)}
		},
		"nvfp4": func(n, k int64, transposed bool) map[string]stored {
			return map[string]stored{
				"": counting(tensor.U8, n, k/2, transposed), "_weight_scale": counting(tensor.E4M3, n, k/16, transposed),
				"_weight_scale_2": counting(tensor.F32, 1, 1, false),
			}
		},
	} {
		valuesIf := func(transposed bool) (values []float32) {
			d := draft{tensors: map[string]stored{}}
			for name, size := range map[string][2]int64{".gate_up_proj": {2 * inter, hidden}, ".down_proj": {hidden, inter}} {
				for ending, s := range tensorsOf(size[0], size[1], transposed) {
					d.tensors[expertLayer+name+ending] = s
				}
			}
			experts, err := open(t, d.save(t)).Experts(expertLayer)
			benchtest.Must(t, err)
			return append(valuesOf(t, experts.Each[1].GateUp), valuesOf(t, experts.Each[1].Down)...)
		}
		if plain := valuesIf(false); !slices.Equal(plain, valuesIf(true)) || slices.Max(plain) == 0 {
			t.Errorf("%s differs", format)
		}
	}
}

// times is the layer's product with x, and its bias.
func times(t *testing.T, l *checkpoint.Layer, x []float64) []float64 {
	t.Helper()
	bias, err := l.Bias()
	benchtest.Must(t, err)
	y := make([]float64, l.N)
	for n, b := range bias {
		y[n] = float64(b)
	}
	for i, w := range valuesOf(t, l) {
		y[int64(i)/l.K] += float64(w) * x[int64(i)%l.K]
	}
	return y
}

func expertOutput(t *testing.T, f *checkpoint.FFN, x []float64) []float64 {
	t.Helper()
	inner := make([]float64, f.Inter)
	if f.Interleaved {
		both := times(t, f.GateUp, x)
		for i := range inner {
			gate, up := min(both[2*i], 7), min(max(both[2*i+1], -7), 7)
			inner[i] = (up + 1) * gate / (1 + math.Exp(-1.702*gate))
		}
	} else {
		gate, up := times(t, f.Gate, x), times(t, f.Up, x)
		for i := range inner {
			inner[i] = up[i] * gate[i] / (1 + math.Exp(-gate[i]))
		}
	}
	return times(t, f.Down, inner)
}

func TestExpertsGiveTransformersOutputs(t *testing.T) {
	block := benchtest.ReadTensors(t, sample("moe-block.safetensors"))
	for _, folder := range []string{"gpt-oss-mxfp4", "qwen3-moe-awq"} {
		experts, err := open(t, sample(folder)).Experts(expertLayer)
		benchtest.Must(t, err)
		hidden, ids, shares := experts.Each[0].Hidden, tensor.View[uint32](block[folder+".expert_ids"]), tensor.View[float32](block[folder+".expert_weights"])
		for token := range int64(len(ids)) / experts.TopK {
			x, got := make([]float64, hidden), make([]float64, hidden)
			for i := range hidden {
				x[i] = float64(tensor.BF16.Value(block[folder+".input"], token*hidden+i))
			}
			for choice := token * experts.TopK; choice < (token+1)*experts.TopK; choice++ {
				for i, y := range expertOutput(t, experts.Each[ids[choice]], x) {
					got[i] += float64(shares[choice]) * y
				}
			}
			largest := max(slices.Max(got), -slices.Min(got))
			for i, want := range tensor.View[float32](block[folder+".output"])[token*hidden:][:hidden] {
				if math.Abs(got[i]-float64(want)) > 1e-5*largest {
					t.Fatalf("%s, token %d, output %d: got %v, want %v", folder, token, i, got[i], want)
				}
			}
		}
	}
}

func TestOtherLibrariesBlockFP8ScalesGiveTheSameWeights(t *testing.T) {
	want := valuesOf(t, layerOf(t, sample("fp8-block"), downProj))
	whole := draftOf(t, "fp8-block")
	codes, scales := whole.tensors[downProj+".weight"], whole.tensors[downProj+".weight_scale_inv"]
	rows, columns := scales.shape[0], scales.shape[1]
	inverse := filled(tensor.F32, rows, columns, func(i, j int64) float32 { return 1 / scales.dtype.Value(scales.data, i*columns+j) })
	for library, d := range map[string]draft{
		"GPTQModel": {`{"quantization_config": {"quant_method": "fp8", "weight_scale_semantics": "inverse", "weight_block_size": [128, 128]}}`,
			map[string]stored{"l.weight": codes, "l.weight_scale_inv": inverse}},
		"ModelOpt": {`{"quantization_config": {"quant_algo": "FP8_PB_WO"}}`,
			map[string]stored{"l.weight": codes, "l.weight_scale": {scales.dtype, []int64{rows, 1, columns, 1}, scales.data}}},
	} {
		isNear := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 0x1p-22*math.Abs(float64(b)) }
		if !slices.EqualFunc(valuesOf(t, layerOf(t, d.save(t), "l")), want, isNear) {
			t.Errorf("%s's differ", library)
		}
	}
}
