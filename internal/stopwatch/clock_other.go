//go:build !windows

package stopwatch

import "time"

var origin = time.Now()

func nowNS() float64 { return float64(time.Since(origin)) }
