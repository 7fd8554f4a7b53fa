package check

import (
	"fmt"
	"math"
	"strings"

	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
)

// Pools sums one plan's residuals over all its checks. A quantiser's noise hides much in one pass of a few rows.
type Pools struct {
	byPrecision map[string]*Pool
	stated      *Pool
}

// Pool is the residuals under one precision, by the passes' data.
type Pool struct {
	samples map[string]sample
	// stated is the pool of the kernel's own precision, which alone has every pass. No precision changes a gain.
	stated *Pool
}

type sample struct {
	moments
	rows int64
}

// Of must first be asked for the claims that the kernel states.
func (p *Pools) Of(claims workload.Claims) *Pool {
	words := strings.Join(claims.Precision, ",")
	if p.byPrecision[words] == nil {
		pool := &Pool{samples: map[string]sample{}}
		if p.stated == nil {
			p.byPrecision, p.stated = map[string]*Pool{}, pool
		}
		p.byPrecision[words], pool.stated = pool, p.stated
	}
	return p.byPrecision[words]
}

var pooledData = []string{"", hard.EvenCodes}

// pool adds the residuals to the pool, if there is one, and applies the tests of gain and size to all its passes.
func (c *Comparison) pool() (fault string) {
	if !c.showsNoise() || c.Noise.Pool == nil {
		return ""
	}
	sum := c.Noise.Pool.samples[c.Data]
	sum.merge(c.residuals.all)
	sum.rows += int64(len(c.residuals.rows))
	c.Noise.Pool.samples[c.Data] = sum
	return c.Noise.pooledFault(c.DType.Roundoff(), c.Width)
}

func (n *Noise) pooledFault(roundoff float64, columns int64) string {
	for _, data := range pooledData {
		if s := n.Pool.stated.samples[data]; s.rows > 0 {
			if fault := n.wholeGainFault(s.moments, roundoff, s.rows, columns); fault != "" {
				return fault
			}
		}
		if s := n.Pool.samples[data]; s.rows > 0 {
			if fault := n.sizeFault(s.moments, s.rows, columns); fault != "" {
				return fault
			}
		}
	}
	return n.excuseFault(columns)
}

// excuseFault keeps 8bit-weights from excusing a bad quantiser. Rounded weights err as much where the input quantises exactly.
func (n *Noise) excuseFault(columns int64) string {
	ordinary, exact := n.Pool.samples[""], n.Pool.samples[hard.EvenCodes]
	if exact.rows == 0 {
		exact = n.Pool.stated.samples[hard.EvenCodes] // it explains less, and so gives a larger share
	}
	if n.Explained.RoundedScales == 0 || ordinary.rows == 0 || exact.xx <= exact.dd {
		return ""
	}
	// The rounded scales are the same in both, so they add no spread.
	spread := math.Sqrt(1/exact.count + n.termsVariance(exact.rows, columns)/2)
	share := max(exact.rr*(1+explainedDeviations*spread)-exact.dd, 0) / (exact.xx - exact.dd)
	margin := n.sizeLimit(1/ordinary.count + n.termsVariance(ordinary.rows, columns)/2)
	ofWeights := share * (ordinary.xx - ordinary.dd)
	if share < 1 && ordinary.rr > margin*margin*ordinary.dd+sizeMargin*ofWeights {
		return fmt.Sprintf("its quantiser errs %.1f times as much as the reference's", math.Sqrt((ordinary.rr-ofWeights)/ordinary.dd))
	}
	return ""
}
