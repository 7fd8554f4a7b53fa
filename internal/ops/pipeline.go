package ops

// Pipeline is the work of a kernel on kernels/common/pipeline.cuh, for an estimate of its time.
type Pipeline struct {
	// Each of the SMs runs one of the CTAs at a time.
	CTAs, SMs int64
	// A CTA takes so many Stages, each of which loads StageBytes and is multiplied in StageNS.
	Stages, StageBytes  int64
	StageNS, EpilogueNS float64
	// DRAMBytes is what all the CTAs together must read from DRAM.
	DRAMBytes int64
}

// PipelineNS is the time of the whole waves, and of the partial one.
func (c *Costs) PipelineNS(p Pipeline) float64 {
	total := float64(p.CTAs/p.SMs) * c.waveNS(p, p.SMs)
	if rest := p.CTAs % p.SMs; rest > 0 {
		total += c.waveNS(p, rest)
	}
	return total
}

// waveNS is bound by the slowest of the tensor cores, L2 and DRAM.
func (c *Costs) waveNS(p Pipeline, ctas int64) float64 {
	fromL2 := float64(p.StageBytes) / min(c.SMRate, c.L2Rate/float64(ctas))
	fromDRAM := float64(p.DRAMBytes) * float64(ctas) / float64(p.CTAs) / c.DRAMRate
	return c.FillNS + max(float64(p.Stages)*max(p.StageNS, fromL2), fromDRAM) + p.StageNS/2 + p.EpilogueNS
}
