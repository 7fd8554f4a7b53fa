package launch_test

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/kernels"
)

func TestParametersLandAtTheManifestsOffsets(t *testing.T) {
	l := launch.Launch{Kernel: kernels.FillNormal(kernels.F32), Params: kernels.FillNormalParams{
		Draws: kernels.Draws{Output: kernels.At("out").Plus(2), Count: -1, Key: 0x0102}, Step: 1,
	}}
	got, err := l.Encode(device.Buffers{"out": device.BufferAt(0x500, 4)}.Address, nil)
	const want = "0205000000000000" + "ffffffffffffffff" + "0201000000000000" + "0000000000000000" + "0000803f00000000"
	if err != nil || hex.EncodeToString(got) != want {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestMistakesInALaunchAreNamed(t *testing.T) {
	read := kernels.FloorReadParams{Input: kernels.At("in")}
	for want, l := range map[string]launch.Launch{
		"no module has the kernel floor_read<3>": {Kernel: kernels.FloorRead(3), Params: read},
		"floor_copy<1> takes FloorCopyParams":    {Kernel: kernels.FloorCopy(1), Params: read},
		`input: there is no operand "inn"`:       launch.Touch(kernels.At("inn"), 16),
		"byte 17 is outside in":                  launch.Touch(kernels.At("in").Plus(17), 16),
	} {
		if _, err := l.Encode(device.Buffers{"in": device.BufferAt(256, 16)}.Address, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALaunchPrintsAsJSON(t *testing.T) {
	got, err := json.Marshal(launch.Touch(kernels.At("in").Plus(32), 1<<20))
	const want = `{"kernel":"floor_read\u003c4\u003e","grid":{"x":64},"block":{"x":256},` +
		`"params":{"input":{"operand":"in","offset":32},"vectors":65536}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTheDriverSeesAClusterOfBlocks(t *testing.T) {
	gpu := benchtest.GPU(t)
	if gpu.Facts().Capability < launch.Hopper {
		t.Skip("clusters need Hopper")
	}
	benchtest.Must(t, device.WithScratch(gpu, 1<<20, func(b device.Buffer) error {
		l := launch.Touch(kernels.At("in"), b.Size())
		for blocks, dividesGrid := range map[int64]bool{2: true, 3: false} {
			l.Cluster.X = blocks
			if err := gpu.Do(func() error { return gpu.Launch(device.Buffers{"in": b}, l) }); (err == nil) != dividesGrid {
				t.Errorf("clusters of %d in a grid of %d: %v", blocks, l.Grid.X, err)
			}
		}
		return nil
	}))
}
