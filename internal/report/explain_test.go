package report

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestCausesFollowFromTheFacts(t *testing.T) {
	const sms = 132
	launch := func(blocks, threads int64, waves, occupancy float64) result.Launch {
		return result.Launch{
			Grid: [3]int64{blocks, 1, 1}, Block: [3]int64{threads, 1, 1}, Waves: waves, Occupancy: occupancy, BlocksPerSM: 1, LimitedBy: result.LimitedByShared,
		}
	}
	spilling := launch(sms, 256, 1, 0.5)
	spilling.LocalBytes = 48
	for want, l := range map[string]result.Launch{
		"": launch(sms, 256, 1, 0.125),
		"It has 64 blocks on 132 SMs, so 68 have no work":                                        launch(64, 256, 0.48, 0.125),
		"Each thread has 48 B in local memory, from spills or from arrays":                       spilling,
		"The last of its 2 waves is 25% full":                                                    launch(165, 1024, 1.25, 0.5),
		"An SM holds 1 block, which is 6% of its threads; occupancy is limited by shared memory": launch(10*sms, 128, 10, 0.0625),
		"A block of 100 threads leaves 28 lanes of a warp idle":                                  launch(sms, 100, 1, 0.5),
	} {
		if got := strings.Join(causes(l, sms), ". "); got != want {
			t.Errorf("%+v has the causes %q, want %q", l, got, want)
		}
	}
}

func TestOnlyARowFarFromTheFloorGetsCauses(t *testing.T) {
	for floorShare, wantCause := range map[float64]bool{0.5: true, 0.95: false} {
		row := resulttest.Row(8, "mine", 5)
		row.FloorNS = floorShare * row.MedianNS
		row.Launches = []result.Launch{{Kernel: "k", Grid: [3]int64{2, 1, 1}, Block: [3]int64{32, 1, 1}, Count: 1}}
		file := resulttest.File(row)
		file.Device.Processors = 132
		var text strings.Builder
		if err := Explain(&text, []*result.File{file}, "table"); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(text.String(), "2 blocks on 132 SMs") != wantCause {
			t.Errorf("at %v of the floor's speed:\n%s", floorShare, &text)
		}
	}
}
