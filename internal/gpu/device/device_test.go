package device_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

var must = benchtest.Must

func alloc(t *testing.T, dev device.Device, size int64) (b device.Buffer, free func()) {
	b, err := dev.Alloc(size)
	must(t, err)
	return b, func() { must(t, dev.Free(b)) }
}

func TestDataStreamsThroughInChunks(t *testing.T) {
	data := make([]byte, 17<<20+3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		b, free := alloc(t, dev, int64(len(data)))
		defer free()
		must(t, device.WriteFrom(dev, b, bytes.NewReader(data)))
		if got, err := io.ReadAll(device.NewReader(dev, b)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("the data changed on the way, or %v", err)
		}
	})
}

func TestCompareFindsPlantedBytes(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		const size = 8<<20 + 5
		a, freeA := alloc(t, dev, size)
		defer freeA()
		b, freeB := alloc(t, dev, size)
		defer freeB()
		must(t, dev.Set(a, 7))
		must(t, dev.Copy(b, a))
		for count, planted := range []int64{size - 1, 5 << 20, 31, 0} {
			must(t, dev.Set(b.Slice(planted, 1), 8))
			found, err := device.Compare(dev, a, b)
			if want := (device.Mismatches{Count: int64(count + 1), First: planted}); found != want || err != nil {
				t.Errorf("found %+v, %v; want %+v", found, err, want)
			}
		}
	})
}

func TestPiecesAreCopiedSetAndComparedAtAnyAlignment(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, size := range []int64{1, 50, 4096, 70_001} {
			const count = 5
			from, freeFrom := alloc(t, dev, count*size)
			whole, freeWhole := alloc(t, dev, count*(size+255))
			to := whole.Pieces(0, size, (size+255)/128*128, count)
			must(t, dev.Set(from, 7))
			must(t, dev.Set(whole, 1))
			must(t, dev.Set(from.Slice(4*size-1, 1), 8))
			must(t, device.CopyEach(dev, to, from.Split(count)))
			same, err := device.CompareEach(dev, to, from.Split(count))
			must(t, err)
			must(t, device.SetEach(dev, to, 7))
			planted, err := device.CompareEach(dev, to, from.Split(count))
			must(t, err)
			data, err := device.Download(dev, whole)
			must(t, err)
			if same.Count != 0 || planted != (device.Mismatches{Count: 1, First: 4*size - 1}) || bytes.Count(data, []byte{7}) != int(count*size) {
				t.Errorf("pieces of %d: %+v after the copy, and %+v after the fill", size, same, planted)
			}
			equal, unequal := device.Pair{Got: to, Want: to}, device.Pair{Got: to, Want: from.Split(count)}
			for i, pairs := range [][]device.Pair{{equal, equal}, {unequal, equal}, {equal, unequal}} {
				differ, err := device.AnyDiffer(dev, pairs)
				must(t, err)
				if differ != (i > 0) {
					t.Errorf("pieces of %d: AnyDiffer is %v for list %d", size, differ, i)
				}
			}
			freeFrom()
			freeWhole()
		}
	})
}

func TestARecordingRunsOnlyWhenReplayed(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		b, free := alloc(t, dev, 1)
		defer free()
		must(t, dev.Set(b, 1))
		recording, err := dev.Record(device.Sample{Passes: 1, Run: func(int64) error { return dev.Set(b, 2) }})
		must(t, err)
		before, _ := device.Download(dev, b)
		ns, err := recording.Time()
		must(t, err)
		after, _ := device.Download(dev, b)
		must(t, recording.Close())
		if before[0] != 1 || after[0] != 2 || ns <= 0 {
			t.Errorf("held %d, then %d after %v ns", before[0], after[0], ns)
		}
	})
}

func TestTheMeterAgreesWithTheDriver(t *testing.T) {
	gpu := benchtest.GPU(t)
	// Other packages' tests change the GPU's free memory too, so retry until one measurement is undisturbed.
	for tries := 1; ; tries++ {
		var taken int64
		peak, err := gpu.Meter().Peak(func() error {
			before, _ := gpu.FreeMemory()
			_, freeA := alloc(t, gpu, 300<<20)
			_, freeB := alloc(t, gpu, 200<<20)
			during, err := gpu.FreeMemory()
			taken = before - during
			freeA()
			_, freeC := alloc(t, gpu, 100<<20)
			freeB()
			freeC()
			return err
		})
		const page = 2 << 20
		if err == nil && peak == 500<<20 && taken >= peak-page && taken <= peak+2*page {
			return
		} else if tries == 100 {
			t.Fatalf("the meter says %d and the driver %d, %v", peak, taken, err)
		}
	}
}

func TestACrashOnAnyCoreIsAnError(t *testing.T) {
	err := device.NewCPU().Do(func() error {
		parallel.For(100, 1, func(_, end int64) { _ = make([]int, 99)[end-1] })
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Errorf("got %v", err)
	}
}
