package ops

import "math"

// Estimate is the expected time of launches that run one after another, in ns.
func (c *Costs) Estimate(launches ...Work) (ns float64) {
	for i := range launches {
		ns += (1 - launches[i].Improbability) * c.launchNS(&launches[i])
	}
	return ns
}

// launchNS is the whole waves, and the partial one.
func (c *Costs) launchNS(w *Work) float64 {
	k := c.Kernels[w.Kernel]
	ns, slots := k.LaunchNS, float64(w.SMs*w.CTAsPerSM)
	if w.Follows {
		ns = c.FollowNS
	}
	if w.CTAs <= slots {
		return ns + c.waveNS(k, w, w.CTAs)
	}
	waves := math.Floor(w.CTAs / slots)
	whole, rest := c.waveNS(k, w, slots), w.CTAs-waves*slots
	if rest > 0 {
		alone := k.Quantisation / (math.Pow(waves, k.Drift) + k.Quantisation)
		tail := *w
		if w.TailN8Tiles > 0 {
			tail.N8Tiles, tail.Outputs = w.TailN8Tiles, w.Outputs*w.TailN8Tiles/w.N8Tiles
		}
		ns += alone*c.waveNS(k, &tail, rest) + (1-alone)*whole*rest/slots
	}
	return ns + waves*whole
}

// waveNS is the time of so many resident CTAs. Their mainloop is bound by instruction issue, load latency, L2 and DRAM.
func (c *Costs) waveNS(k *KernelCosts, w *Work, ctas float64) float64 {
	const schedulers = 4
	onBusiestSM := math.Ceil(ctas / float64(w.SMs))
	warps := max(onBusiestSM*float64(w.Warps)/schedulers, 1) // on each scheduler
	// A last K iteration that only some warps run is shorter.
	iterations := (w.KTiles + math.Ceil(w.KTiles)) / 2
	kTileNS, stallNS := c.kTileNS(k, w)
	overlapped := k.OverlappedNS + w.Outputs*k.OverlappedOutputNS
	bounds := [...]float64{
		w.KTiles*warps*kTileNS + iterations*stallNS/warps + onBusiestSM*w.Outputs*k.OverlappedOutputNS,
		iterations*(k.LatencyNS/max(w.Depth, 1)+kTileNS) + overlapped,
		onBusiestSM * w.LoadBytes / k.SMRate,
		ctas / w.CTAs * (w.DRAMBytes + k.Reread*w.RereadBytes) / c.DRAMRate,
	}
	return k.FillNS + float64(w.Warps)*k.WarpNS + norm(k.Overlap, bounds) + w.Outputs*k.OutputNS + c.reductionNS(w)
}

// kTileNS is one warp's time for one K tile: that in which it issues, and that in which it waits.
func (c *Costs) kTileNS(k *KernelCosts, w *Work) (issue, stall float64) {
	dequant, scales := k.DequantNS, float64(w.ScalesPerKTile)
	if factor := c.Dequant[w.Decoder]; factor != nil {
		dequant *= *factor
	}
	operand := k.OperandNS
	if !w.PairsRuns {
		operand += k.UnpairedNS
	}
	dequant += scales * c.GroupNS
	if w.FoldsScales {
		dequant, scales = dequant+c.FoldNS, 0
	}
	return w.Tiles*(dequant+w.N8Tiles*(k.MMANS+scales*c.ScaleNS)) + w.N8Tiles*operand, k.StallNS + scales*k.DrainNS
}

func (c *Costs) reductionNS(w *Work) float64 {
	switch {
	case w.ClusterCTAs <= 1:
		return 0
	case w.Pulls:
		return c.Pull.FixedNS + w.Outputs*c.Pull.OutputNS
	}
	return c.Push.FixedNS + w.Outputs*c.Push.OutputNS
}

func norm(p float64, bounds [4]float64) float64 {
	largest, sum := max(bounds[0], bounds[1], bounds[2], bounds[3], 1), 0.0
	for _, bound := range bounds {
		sum += math.Exp(p * math.Log(bound/largest))
	}
	return largest * math.Exp(math.Log(sum)/p)
}
