package device

// WallTime is how many nanoseconds the work took by the host's finest clock. It is at least 1, as a result
// file holds no time of 0.
func WallTime(work func() error) (float64, error) {
	start := nowNS()
	err := work()
	return max(nowNS()-start, 1), err
}
