package result

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// Status is the verdict on a row.
type Status string

// A row that is not OK has a Reason.
const (
	OK Status = "ok"
	// Imprecise fails its stated precision, and would pass a looser one. It is timed, but not ranked.
	Imprecise Status = "imprecise"
	Wrong     Status = "wrong"
	Failed    Status = "failed"
	Skipped   Status = "skipped"
)

// Statuses lists every Status, in the order that tables count them.
var Statuses = []Status{OK, Imprecise, Wrong, Failed, Skipped}

// Row is one variant on one case. Workload, Params and Variant identify it.
type Row struct {
	Workload string            `json:"workload"`
	Case     string            `json:"case"`
	Params   map[string]string `json:"params"`
	Variant  string            `json:"variant"`
	Status   Status            `json:"status"`
	Reason   string            `json:"reason,omitempty"`

	// Config is the configuration that ran. Route is the variant that a dispatching variant chose.
	Config string `json:"config,omitempty"`
	Route  string `json:"route,omitempty"`

	Timing

	BytesMoved int64 `json:"bytes_moved"`
	PeakBytes  int64 `json:"peak_bytes,omitempty"`
	// Operations counts two for each multiply-add of the problem's products.
	Operations float64 `json:"operations,omitempty"`

	Source

	// verify sets these where it tests them: whether a pass gave the same bits again, and a row the same bits in other batches.
	Deterministic  *bool `json:"deterministic,omitempty"`
	BatchInvariant *bool `json:"batch_invariant,omitempty"`

	// Launches lists the kernels of one pass on a GPU.
	Launches []Launch `json:"launches,omitempty"`

	// Metrics holds the check's figures by name. Notes holds what else the check or the harness saw.
	Metrics map[string]float64 `json:"errors,omitempty"`
	Notes   []string           `json:"notes,omitempty"`
}

// The names of the Metrics that tables and the gate read.
const (
	RelativeRMS = "relative_rms"
	SQNR        = "sqnr_db"
	// ToleranceUsed is the largest share of its bound that any output's error takes.
	ToleranceUsed = "tolerance_used"
)

// Source identifies a row's user kernel, and says how it was judged. A built-in variant has no SourceSHA256.
type Source struct {
	SourceSHA256 string   `json:"source_sha256,omitempty"`
	Defines      []string `json:"defines,omitempty"`
	Tolerance    float64  `json:"tolerance,omitempty"`
	// DefinitionSHA256 is set in every row of a custom workload.
	DefinitionSHA256 string `json:"definition_sha256,omitempty"`
	// LibraryVersion is that of a peer's library.
	LibraryVersion string `json:"library_version,omitempty"`
	// Precision is sorted, and empty for the strict default.
	Precision []string `json:"precision,omitempty"`
}

// The words of a precision. Each allows one more kind of rounding.
const (
	SixteenBitSums  = "16bit-sums"
	EightBitWeights = "8bit-weights"
)

// Timing is empty in a row that was not timed. Every time is that of one pass.
type Timing struct {
	MedianNS  float64   `json:"median_ns,omitempty"`
	MeanNS    float64   `json:"mean_ns,omitempty"`
	SamplesNS []float64 `json:"samples_ns,omitempty"`
	RoundsNS  []float64 `json:"rounds_ns,omitempty"`
	FloorNS   float64   `json:"floor_ns,omitempty"`
	PrepareNS float64   `json:"prepare_ns,omitempty"`
	// ComputeBoundNS is the time of the row's Operations at the tensor cores' rate, where that was measured.
	ComputeBoundNS float64 `json:"arithmetic_ns,omitempty"`

	Baseline string  `json:"baseline,omitempty"`
	Speedup  float64 `json:"speedup,omitempty"`

	// LeastShareOfFloor is the fraction of FloorNS below which a time is rejected as impossible.
	LeastShareOfFloor float64 `json:"least_share_of_floor,omitempty"`

	FloorConfig     string      `json:"floor_config,omitempty"`
	PassesPerSample int         `json:"passes_per_sample,omitempty"`
	Copies          int         `json:"copies,omitempty"`
	CacheFlushed    bool        `json:"cache_flushed,omitempty"`
	Trials          []Candidate `json:"trials,omitempty"`
}

// Candidate is one configuration that autotuning tried, and its time there.
type Candidate struct {
	Config   string  `json:"config"`
	MedianNS float64 `json:"median_ns,omitempty"`
	// Status is set in a user's sweep, where a configuration that is not OK has a Reason and no time.
	Status Status `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Timed reports whether the row has times.
func (t Timing) Timed() bool { return t.MedianNS > 0 }

// RooflineNS is the larger of the floor and the compute bound.
func (t Timing) RooflineNS() float64 { return max(t.FloorNS, t.ComputeBoundNS) }

// IsComputeBound reports whether the compute bound is above the floor.
func (t Timing) IsComputeBound() bool { return t.ComputeBoundNS > t.FloorNS }

// Time is the row's headline time under the given Settings.Statistic.
func (t Timing) Time(statistic string) float64 {
	if statistic == Mean && t.MeanNS > 0 {
		return t.MeanNS
	}
	return t.MedianNS
}

// Broken reports whether the row fails a run.
func (r Row) Broken() bool { return r.Status == Imprecise || r.Status == Wrong || r.Status == Failed }

// Ranked reports whether the row's time may enter a speedup or a total.
func (r Row) Ranked() bool { return r.Status == OK && r.Timed() }

// Name is the row's workload/case/variant.
func (r Row) Name() string { return Name(r.Workload, r.Case, r.Variant) }

// Rounds is each round's median. A row that lists none counts as one round.
func (t Timing) Rounds() []float64 {
	if len(t.RoundsNS) == 0 && t.Timed() {
		return []float64{t.MedianNS}
	}
	return t.RoundsNS
}

// SetSpeedups relates the rows of one case to the baseline's. It keeps the speedup of a row that a
// worker has already timed beside that baseline.
func SetSpeedups(rows []Row, baseline, statistic string) {
	dropUnrankedSpeedups(rows)
	base := slices.IndexFunc(rows, func(r Row) bool { return r.Variant == baseline && r.Ranked() })
	for i, row := range rows {
		if base >= 0 && row.Ranked() && row.Baseline != baseline {
			rows[i].Baseline, rows[i].Speedup = baseline, rows[base].Time(statistic)/row.Time(statistic)
		}
	}
}

// dropUnrankedSpeedups clears the speedup of a row that is not OK, and any speedup over an imprecise baseline.
func dropUnrankedSpeedups(rows []Row) {
	imprecise := map[string]bool{}
	for _, row := range rows {
		if row.Status == Imprecise {
			imprecise[row.Name()] = true
		}
	}
	for i, row := range rows {
		if row.Status != OK || imprecise[Name(row.Workload, row.Case, row.Baseline)] {
			rows[i].Baseline, rows[i].Speedup = "", 0
		}
	}
}

// RoundMeans splits the samples evenly among the rounds, and gives each round's mean, scaled so that they
// average to MeanNS.
func (t Timing) RoundMeans() []float64 {
	means := slices.Clone(t.Rounds())
	if count := len(means); len(t.SamplesNS) >= count {
		for i := range means {
			means[i] = stats.Mean(t.SamplesNS[i*len(t.SamplesNS)/count : (i+1)*len(t.SamplesNS)/count])
		}
	}
	scale := t.Time(Mean) / stats.Mean(means)
	for i := range means {
		means[i] *= scale
	}
	return means
}
