package result

import "fmt"

// launchNS is the launch overhead within a floor's time, which another kernel may be able to hide.
const launchNS = 1500

// leastShare is the lower bound, as a fraction of the floor, where the floor is all launch overhead. Even an empty
// kernel takes longer.
const leastShare = 0.05

// LeastPossibleNS is a lower bound on the time of any kernel that moves a case's bytes, given the floor's time.
func LeastPossibleNS(floorNS float64, settings Settings, device Device) float64 {
	// margin is how many times faster than the floor a kernel could be. The floor reaches 90% of DRAM bandwidth.
	// L2 bandwidth depends on the access pattern, and CPU and end-to-end times are looser still.
	margin := 1.25
	switch {
	case device.Kind == CPU || settings.Timing == EndToEndTiming:
		margin = 4
	case settings.Cache == WarmCache:
		margin = 2.5
	}
	return max((floorNS-launchNS)/margin, leastShare*floorNS)
}

// WhyImpossible says why a row cannot have done its work in its time, or returns "".
func (t Timing) WhyImpossible(settings Settings, device Device) string {
	least := t.LeastShareOfFloor * t.FloorNS
	if least == 0 {
		least = LeastPossibleNS(t.FloorNS, settings, device) // from a file that did not record its floor's noise
	}
	if !t.Timed() || t.MedianNS >= least {
		return ""
	}
	return fmt.Sprintf("its time of %.4g µs is impossible: the floor takes %.4g µs, and nothing that moves the case's bytes gets under %.4g µs",
		t.MedianNS/1e3, t.FloorNS/1e3, least/1e3)
}
