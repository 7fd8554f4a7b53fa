// Package stopwatch times work on the host with the finest clock that the system has.
package stopwatch

// Time is how many nanoseconds the work took. It is at least 1, as a result file holds no time of 0.
func Time(work func() error) (float64, error) {
	start := nowNS()
	err := work()
	return max(nowNS()-start, 1), err
}
