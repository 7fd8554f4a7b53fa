package bench

import (
	"fmt"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// implausibleShare is a speed, relative to the floor's, that noise alone does not reach.
const implausibleShare = 1.10

// Warnings lists the reasons to doubt a run's times.
func Warnings(file *result.File) []string {
	var all []string
	if reasons := file.Conditions.Throttling; len(reasons) > 0 {
		all = append(all, fmt.Sprintf("the GPU was throttled (%s), so times may be high", strings.Join(reasons, ", ")))
	}
	if file.Conditions.ThrottlingUnknown {
		all = append(all, "the driver would not tell whether the GPU was throttled")
	}
	if others := file.Conditions.OtherProcesses; others > 0 {
		all = append(all, fmt.Sprintf("other processes were on the GPU (%d), so times may be high", others))
	}
	for _, row := range file.Results {
		if file.Settings.Cache == result.ColdCache && row.Timed() && row.FloorNS > implausibleShare*row.MedianNS {
			all = append(all, fmt.Sprintf("%s %s: %s ran at %.0f%% of the floor with a cold cache, so do not trust this measurement",
				row.Workload, row.Case, row.Variant, 100*row.FloorNS/row.MedianNS))
		}
	}
	return all
}
