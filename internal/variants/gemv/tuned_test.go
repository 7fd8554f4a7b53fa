package gemv

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

// everyDecoder has a case for each way that weights are decoded, in each dtype.
func everyDecoder(t *testing.T, extents string, batch int64) []sweep.Case {
	cases, err := Workload.Expand(map[string]string{
		"shape": extents, "batch": fmt.Sprint(batch), "dtype": "f16,bf16", "weights": "int2,int4,int8,nvfp4,mxfp4,fp8", "group-size": "32,64,256",
	}, false)
	benchtest.Must(t, err)
	return cases
}

// The edge cases are narrow, so their grids never have several waves.
func TestWideLayersAreRightAndGiveTheSameBits(t *testing.T) {
	gpu := benchtest.GPU(t)
	for _, size := range []struct{ tilesPerSM, batch int64 }{{1, 3}, {8, 8}, {1, 9}, {4, 16}, {11, 13}, {1, 17}, {3, 24}, {3, 40}} {
		// K ends in half a K tile and N in part of a tile, and some warps take several K tiles.
		extents := fmt.Sprintf("%dx%d", 2368/(1+size.tilesPerSM/4+size.batch/17)/128*128+64, size.tilesPerSM*gpu.Facts().SMs*kernels.TileColumns-21)
		benchtest.CheckTunedIsRightAndSteady(t, gpu, Workload, everyDecoder(t, extents, size.batch))
	}
}

func TestASplitKGivesTheSameBits(t *testing.T) {
	cases, err := Workload.Expand(map[string]string{"shape": "14336x512,131072x64,8192x1280,9216x2304", "batch": "1,16,17,24,64,300", "dtype": "bf16"}, false)
	benchtest.Must(t, err)
	benchtest.CheckTunedIsRightAndSteady(t, benchtest.GPU(t), Workload, cases)
}

func TestThePackedBytesAreThoseOfTheirVersion(t *testing.T) {
	gpu, hash := benchtest.GPU(t), sha256.New()
	for _, c := range everyDecoder(t, "416x24", 1) {
		request := benchtest.Request(t, Workload, c, "tuned")
		request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.After(func(b device.Buffers) error {
			_, err := io.Copy(hash, device.NewReader(gpu, b[pack.Packed]))
			return err
		}))
		benchtest.Run(t, gpu, bench.Options{Verify: true}, request)
	}
	versions := map[int]string{2: "062f030d39e90487"}
	if got := fmt.Sprintf("%x", hash.Sum(nil)[:8]); got != versions[pack.LayoutVersion] {
		t.Errorf("the packed bytes hash to %s: if the layout has changed, raise pack.LayoutVersion", got)
	}
}

func TestOnePackedBufferServesEveryBatch(t *testing.T) {
	gpu := benchtest.GPU(t)
	for _, c := range everyDecoder(t, "672x2200", 1) {
		layout := pack.Of(shapeOf(c).Shape)
		benchtest.Must(t, device.WithScratch(gpu, layout.Bytes(), func(packed device.Buffer) error {
			for i, rows := range []int64{1, 8, 16, 17, 64, 1024} {
				c.Params[slices.IndexFunc(c.Params, func(p sweep.Param) bool { return p.Name == "batch" })] = sweep.P("batch", rows)
				request := benchtest.Request(t, Workload, c, "tuned")
				request.Variants[0] = benchtest.Tamper(request.Variants[0], func(plan *workload.Plan) {
					run := plan.Run
					plan.Run = func(b device.Buffers) error {
						if i == 0 { // what was packed for one row is what all the batches read
							benchtest.Must(t, gpu.Copy(packed, b[pack.Packed]))
						}
						b = maps.Clone(b)
						b[pack.Packed] = packed
						return run(b)
					}
				})
				if row := benchtest.Run(t, gpu, bench.Options{Verify: true}, request)[0]; row.Status != result.OK {
					t.Errorf("%s is %s: %s", c, row.Status, row.Reason)
				}
			}
			return nil
		}))
	}
}

func TestTheEdgeCasesReachEveryTunedKernel(t *testing.T) {
	portable := gputest.H100
	portable.Arch = launch.Turing
	reached := map[kernels.Kernel]bool{}
	for _, c := range edgeCases(false) {
		if slices.Contains(c.Params, workload.EveryTiling) {
			for _, pass := range slices.Concat(shapeOf(c).otherPasses(gputest.H100), shapeOf(c).otherPasses(portable)) {
				for _, l := range pass.Launches {
					reached[l.Kernel] = true
				}
			}
		}
	}
	for _, module := range kernels.Modules() {
		for name := range module.Kernels {
			if tuned := strings.HasPrefix(name, "gemv_") && !strings.HasPrefix(name, "gemv_atomic"); tuned && !reached[kernels.Kernel(name)] {
				t.Errorf("%s is not reached", name)
			}
		}
	}
}
