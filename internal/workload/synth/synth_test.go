package synth_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

func TestNormalHasTheRightMoments(t *testing.T) {
	samples := make([]float64, 200_000)
	for i := range samples {
		samples[i] = float64(synth.New(1, "x").Normal(int64(i), 6))
	}
	mean, deviation := stat.MeanStdDev(samples, nil)
	if kurtosis := stat.ExKurtosis(samples, nil); math.Abs(mean) > 0.05 || math.Abs(deviation-6) > 0.05 || math.Abs(kurtosis) > 0.1 {
		t.Errorf("mean %v, deviation %v, excess kurtosis %v", mean, deviation, kurtosis)
	}
}

func TestSeedsAndNamesGiveOtherStreams(t *testing.T) {
	seen := map[uint64]bool{}
	for _, stream := range []synth.Stream{synth.New(0, "a"), synth.New(1, "a"), synth.New(0, "b")} {
		for i := range int64(100) {
			seen[stream.Bits(i)] = true
		}
	}
	if len(seen) != 300 {
		t.Errorf("300 draws gave %d values", len(seen))
	}
}

func TestEveryDeviceMakesTheSameBits(t *testing.T) {
	const count = 300_001
	stream := synth.New(7, "input")
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, dtype := range []tensor.DType{tensor.BF16, tensor.F16, tensor.F32} {
			benchtest.Must(t, device.WithScratch(dev, count*dtype.Size(), func(b device.Buffer) error {
				benchtest.Must(t, stream.FillNormal(dev, b, dtype, 6, synth.OnlyFirst))
				data, err := device.Download(dev, b)
				for i := range int64(count) {
					if got, want := dtype.Load(data, i), dtype.Encode(stream.Normal(i, 6)); got != want {
						t.Fatalf("%s element %d is %#x, want %#x", dtype, i, got, want)
					}
				}
				return err
			}))
		}
	})
}

func TestAShuffleKeepsEachBlocksMagnitudesAndRepeatsNoPass(t *testing.T) {
	const count, passes = 32 * 50, 4
	dev, stream := device.NewCPU(), synth.New(1, "input")
	benchtest.Must(t, device.WithScratch(dev, 2*count*(passes+1), func(b device.Buffer) error {
		original, drawn := b.Slice(0, 2*count), b.Slice(2*count, 2*count*passes)
		benchtest.Must(t, stream.FillNormal(dev, original, tensor.BF16, 6, synth.OnlyFirst))
		benchtest.Must(t, stream.FillShuffled(dev, drawn, original, tensor.BF16, synth.Passes{Count: passes}))
		blocksOf := func(data []byte) (blocks []string) {
			magnitudes := slices.Clone(tensor.View[uint16](data))
			for i := range magnitudes {
				magnitudes[i] &= 0x7fff
			}
			for block := range slices.Chunk(magnitudes, 32) {
				blocks = append(blocks, fmt.Sprint(block))
			}
			return slices.Sorted(slices.Values(blocks))
		}
		seen := map[string]bool{}
		for pass := range int64(passes) {
			data := drawn.Split(passes).At(pass).Bytes()
			if seen[string(data)] || bytes.Equal(data, original.Bytes()) != (pass == 0) || !slices.Equal(blocksOf(data), blocksOf(original.Bytes())) {
				t.Errorf("pass %d is no new shuffle", pass)
			}
			seen[string(data)] = true
		}
		return nil
	}))
}
