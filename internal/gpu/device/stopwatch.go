package device

// WallTime times work in nanoseconds, with the host's finest clock. It returns at least 1, as a result file may not
// hold a time of 0.
func WallTime(work func() error) (float64, error) {
	start := nowNS()
	err := work()
	return max(nowNS()-start, 1), err
}
