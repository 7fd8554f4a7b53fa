package result

import "fmt"

// launchNS is about the floor of a case with no bytes. A kernel that does the work may still save it.
const launchNS = 1500

// leastShare bounds a case whose floor is no more than a launch. Even a kernel that does nothing takes longer.
const leastShare = 0.05

// LeastPossibleNS is the time that no kernel that moves a case's bytes gets under, given the floor's.
func LeastPossibleNS(floorNS float64, settings Settings, device Device) float64 {
	// How many times faster than our floor another kernel could be. Memory's bandwidth is a hard limit, and the
	// floor is within a tenth of it. A cache's depends on how it is read, and a CPU's or an allocator's is loose.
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
