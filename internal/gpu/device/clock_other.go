//go:build !windows

package device

import "time"

var origin = time.Now()

func nowNS() float64 { return float64(time.Since(origin)) }
