// Package accuracy measures the quantisation error of a checkpoint's weights.
package accuracy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
)

// Measure quantises each linear layer of the decoder that is not quantised already. progress is called with the
// fraction done, from one goroutine at a time. If ctx is cancelled, Measure returns the finished layers with the error.
func Measure(ctx context.Context, dev device.Device, c *checkpoint.Checkpoint, schemes []loss.Scheme, progress func(done float64, layer string)) (*loss.Report, error) {
	all, err := c.Layers()
	if err != nil {
		return nil, err
	}
	layers := slices.DeleteFunc(slices.Clone(all), (*checkpoint.Layer).IsQuantised)
	quantised := slices.IndexFunc(all, (*checkpoint.Layer).IsQuantised)
	isNoRouter := func(l *checkpoint.Layer) bool { return model.NewLinear(l.Name, 0, 0).Role != model.Router }
	if quantised >= 0 && !slices.ContainsFunc(layers, isNoRouter) {
		return nil, fmt.Errorf("%s is quantised already, as %s: name the 16-bit model that it was made from", c.Config.Name, all[quantised].Describe())
	}
	s := newSurvey(layers, schemes, progress)
	if gpu, onGPU := dev.(device.Launcher); onGPU {
		err = s.runOnGPU(ctx, gpu)
	} else {
		err = s.run(ctx, measureOnCPU)
	}
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	r := newReport(layers, schemes, s.losses)
	r.Model, r.Complete = c.Config.Name, err == nil
	if skipped := len(all) - len(layers); skipped > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of the %d layers are quantised already, and are left out.", skipped, len(all)))
	}
	r.Notes = append(r.Notes, c.Config.Notes...)
	if r.Complete && len(r.Layers) == 0 {
		return nil, errors.New("no layer has a K that is a multiple of FP4's block: choose another --scheme")
	}
	return r, err
}

func newReport(layers []*checkpoint.Layer, schemes []loss.Scheme, losses [][]*totals) *loss.Report {
	r := &loss.Report{Schemes: []loss.Row{}, Layers: []loss.Row{}, Notes: []string{loss.Caveat, "Embeddings and lm_head are left out."}}
	for j, scheme := range schemes {
		var total totals
		var unfit []string
		for i, l := range layers {
			switch {
			case losses[i] == nil:
			case losses[i][j] == nil:
				unfit = append(unfit, l.Name)
			default:
				row := newRow(scheme, *losses[i][j])
				row.Name, row.K, row.N, row.Number = l.Name, l.K, l.N, i
				r.Layers = append(r.Layers, row)
				total.add(*losses[i][j])
			}
		}
		if total.weights > 0 {
			r.Schemes = append(r.Schemes, newRow(scheme, total))
		}
		if len(unfit) > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("%s leaves out %d of the layers, such as %s, whose K is no multiple of %d.",
				scheme.Title(), len(unfit), unfit[0], scheme.Format.Block()))
		}
	}
	sortWorstFirst(r.Layers)
	return r
}

func newRow(s loss.Scheme, l totals) loss.Row {
	count := float64(l.weights)
	row := loss.Row{
		Scheme: s, Weights: l.weights, BitsPerWeight: float64(l.bits) / count, MaxError: math.Float64frombits(l.largest),
		Clipped: float64(l.clipped) / count, Flushed: float64(l.flushed) / count,
	}
	if l.noise > 0 {
		row.SQNR = new(10 * math.Log10(l.signal/l.noise))
	}
	return row
}

func sortWorstFirst(rows []loss.Row) {
	slices.SortStableFunc(rows, func(a, b loss.Row) int { return cmp.Compare(a.Decibels(), b.Decibels()) })
}
