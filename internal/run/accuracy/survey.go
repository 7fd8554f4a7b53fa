package accuracy

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// mostBandBytes bounds the memory that all the workers' bands take together.
const mostBandBytes = 512 << 20

// measurer adds a band's quantisation error to each meter of its layer. It is called concurrently.
type measurer func(meters []*meter, band []float32) error

// survey measures every layer under every scheme.
type survey struct {
	layers  []*checkpoint.Layer
	schemes []loss.Scheme
	widestK int64
	// losses is indexed by layer, then by scheme. An unfinished layer is nil, and so is a scheme whose block size does
	// not divide the layer's K.
	losses [][]*totals

	reporting   sync.Mutex
	progress    func(done float64, layer string)
	done, total int64
}

func newSurvey(layers []*checkpoint.Layer, schemes []loss.Scheme, progress func(float64, string)) *survey {
	s := &survey{layers: layers, schemes: schemes, losses: make([][]*totals, len(layers)), progress: progress}
	for _, l := range layers {
		s.total, s.widestK = s.total+l.K*l.N, max(s.widestK, l.K)
	}
	return s
}

func (s *survey) bandBytes() int64 { return quant.BandRows * s.widestK * tensor.F32.Size() }

// run gives each worker a whole layer at a time, so the sums do not depend on the number of cores.
func (s *survey) run(ctx context.Context, measure measurer) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(min(runtime.GOMAXPROCS(0), max(int(mostBandBytes/s.bandBytes()), 1)))
	bands := sync.Pool{New: func() any { return new([]float32) }}
	for i, l := range s.layers {
		workers.Go(func() (err error) {
			room := bands.Get().(*[]float32)
			defer bands.Put(room)
			*room = slices.Grow((*room)[:0], int(min(quant.BandRows, l.N)*l.K))
			s.losses[i], err = s.measureLayer(ctx, l, *room, measure)
			return err
		})
	}
	return workers.Wait()
}

// measureLayer reads a layer twice, as NVFP4's global scale needs the layer's amax first.
func (s *survey) measureLayer(ctx context.Context, l *checkpoint.Layer, room []float32, measure measurer) ([]*totals, error) {
	var amax float32
	var signal float64
	err := eachBand(ctx, l, room, func(band []float32) error {
		amax, signal = max(amax, quant.Largest(band)), signal+sumOfSquares(band)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !(amax <= math.MaxFloat32) {
		return nil, fmt.Errorf("%s cannot be quantised: %w", l.Name, quant.ErrNotFinite)
	}
	var meters []*meter
	losses := make([]*totals, len(s.schemes))
	for i, scheme := range s.schemes {
		if shape := shapeIn(scheme, l.K, l.N, l.DType); shape.FitsBlocks() {
			m := newMeter(shape, scheme.Recipe, l.DType, amax)
			m.signal, meters, losses[i] = signal, append(meters, m), &m.totals
		}
	}
	err = eachBand(ctx, l, room, func(band []float32) error {
		defer s.advance(l, int64(len(band)))
		return measure(meters, band)
	})
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(meters, func(m *meter) bool { return !(m.noise <= math.MaxFloat64) }); i >= 0 {
		return nil, fmt.Errorf("%s cannot be quantised to %s: its largest magnitude, %g, takes the scales out of range", l.Name, meters[i].Format, amax)
	}
	return losses, nil
}

func (s *survey) advance(l *checkpoint.Layer, weights int64) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	s.done += weights
	s.progress(float64(s.done)/float64(s.total), l.Name)
}

func eachBand(ctx context.Context, l *checkpoint.Layer, room []float32, visit func(band []float32) error) error {
	for first := int64(0); first < l.N; first += quant.BandRows {
		if err := ctx.Err(); err != nil {
			return err
		}
		band := room[:min(quant.BandRows, l.N-first)*l.K]
		if err := l.Rows(band, first); err != nil {
			return err
		}
		if err := visit(band); err != nil {
			return err
		}
	}
	return nil
}
