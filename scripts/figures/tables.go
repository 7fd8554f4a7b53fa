package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/fp4bench/fp4bench/internal/result"
)

// The pages that hold blocks.
const readme, guide, benchmarks = "README.md", "docs/guide.md", "docs/benchmarks.md"

var (
	quantisedGemvRuns = []string{"w8a8-block", "w8a8-channel", "w8a8-int8", "w4a8", "w4a8-rounded"}
	baseline          = column{"Baseline", "", micros} // a case's first row
	floor             = column{"Floor", "variant=tuned", floorMicros}
	tuned             = column{"`tuned`", "variant=tuned", microsAndShare}
)

// blocks has the peers' tables first, as peers-headline is read from them.
var blocks = slices.Concat(peerBlocks, []block{
	{page: readme, name: "peers-headline", text: func(measured) (string, error) {
		page, err := os.ReadFile(benchmarks)
		return peersHeadline(string(page)), err
	}},
	{page: readme, name: "headline", alsoReads: []string{"cast", "gemv-baselines", "ffn", "quantize"}, text: headlineTable, alsoWrites: writeChart},
	{page: benchmarks, name: "cast", shows: []string{"cast", "cast-large", "cast-published"}, text: castTable},
	{page: benchmarks, name: "gemv-baselines", shows: []string{"gemv-baselines"}, text: func(m measured) (string, error) {
		return m.rows("gemv-baselines").table("K×N | Batch", "{k}×{n} | {batch}", append(variants("atomic", "dense"), tuned, floor)...)
	}},
	{page: benchmarks, name: "gemv", shows: []string{"gemv", "gemv-prefill"}, text: func(m measured) (string, error) {
		batches := each("*", "variant=tuned batch", microsAndShare, "1", "16", "64", "256", "1024")
		return m.rows("gemv", "gemv-prefill").table("K×N", "{k}×{n}", append(batches, column{"`dense`, 1024", "variant=dense batch=1024", micros})...)
	}},
	{page: benchmarks, name: "gemv-formats", shows: []string{"gemv-formats"}, text: func(m measured) (string, error) {
		return m.rows("gemv-formats").table("Weights", "`{weights}`", each("*", "batch", microsAndShare, "1", "16", "64")...)
	}},
	{page: benchmarks, name: "ffn", shows: []string{"ffn"}, text: func(m measured) (string, error) {
		return m.rows("ffn").table("Stage | m", "{stage} | {m}", append(variants("unfused", "fused", "cublaslt-unfused", "cublaslt-fused"), tuned, floor)...)
	}},
	{page: benchmarks, name: "ffn-rows", shows: []string{"ffn-rows"}, text: func(m measured) (string, error) {
		gain := column{"Fusing gains", "variant=fused", func(r result.Row) string { return fmt.Sprintf("%.1f%%", 100*(r.Speedup-1)) }}
		return m.rows("ffn-rows").table("m", "{m}", append(variants("unfused", "fused"), gain)...)
	}},
	{page: benchmarks, name: "ffn-many", shows: []string{"ffn-many"}, text: func(m measured) (string, error) {
		return m.rows("ffn-many").table("m", "{m}", append(variants("cublaslt-fused"), tuned)...)
	}},
	{page: benchmarks, name: "act-quant", shows: quantisedGemvRuns, text: actQuantTable},
	{page: benchmarks, name: "decode", shows: []string{"decode"}, text: decodeTable},
	{page: guide, name: "decode-guide", alsoReads: []string{"decode"}, text: generateTable},
	{page: benchmarks, name: "quantize", shows: []string{"quantize"}, text: quantizeTable},
	{page: benchmarks, name: "h200", shows: []string{"h200"}, text: h200Tables, onlyByName: true},
	{page: benchmarks, name: "references", shows: []string{"pytorch"}, text: referencesTable},
	{
		page: benchmarks, name: "gate", shows: []string{"unslowed", "slowed", "suite-0"}, alsoReads: namesOf(suiteRuns),
		text: gateTable, alsoWrites: writeExamples,
	},
})

func variants(names ...string) []column { return each("`*`", "variant", micros, names...) }

// headline is a case that the README shows.
type headline struct {
	workload, title string
	rows            rows
}

func (m measured) headlines() []headline {
	return []headline{
		{"cast", "2^28 bf16", m.rows("cast")},
		{"gemv", "int4, 8192×28672, batch 1", m.rows("gemv-baselines").where("k=8192 n=28672 batch=1")},
		{"ffn", "gate+up, 5120×17408, 8 rows", m.rows("ffn").where("m=8 stage=gate-up")},
		{"quantize", "NVFP4, 2^28 bf16", m.rows("quantize").where("scheme=nvfp4 amax=given dtype=bf16")},
	}
}

func headlineTable(m measured) (string, error) {
	var all rows
	for _, h := range m.headlines() {
		for _, row := range h.rows {
			row.Params["case"] = fmt.Sprintf("[`%s`](%s#%[1]s), %[3]s", h.workload, benchmarks, h.title)
			all = append(all, row)
		}
	}
	text, err := all.table("Case", "{case}", baseline, tuned, floor)
	return "Median kernel time in µs with a cold cache, on an " + m["cast"].Device.Name + ":\n\n" + text, err
}

// scriptMillis is the result of cast_to_fp4_benchmarks.py.
var scriptMillis = map[string]string{"original": "37.29", "direct": "30.98", "current": "30.98", "inplace": "30.09", "inplace-v2": "28.78"}

func castTable(m measured) (string, error) {
	text, err := m.rows("cast", "cast-large", "cast-published").table("Variant", "`{variant}`",
		column{"2^28, µs", "run=cast", micros},
		column{"8.44e9, ms", "run=cast-large", func(r result.Row) string { return digits(r.MedianNS / 1e6) }},
		column{"Peak", "run=cast-published", func(r result.Row) string { return fmt.Sprintf("%.1f GB", float64(r.PeakBytes)/humanize.GByte) }},
		column{"End to end, ms", "run=cast-published", func(r result.Row) string { return digits(r.MeanNS / 1e6) }},
		column{"The script's, ms", "", func(r result.Row) string { return cmp.Or(scriptMillis[r.Variant], "-") }},
	)
	return text + fmt.Sprintf("| Floor | %s | %s | - | - | - |\n", floorMicros(m.rows("cast")[0]), digits(m.rows("cast-large")[0].FloorNS/1e6)), err
}

func quantizeTable(m measured) (string, error) {
	all := m.rows("quantize")
	for _, row := range all {
		row.Params["how"] = map[string]string{"given": ", amax given", "compute": ", amax computed"}[row.Params["amax"]]
	}
	sqnr := column{"SQNR, dB", "", func(r result.Row) string { return digits(r.Metrics[result.SQNR]) }}
	return all.table("Scheme", "`{scheme}`{how}", append(variants("naive", "cuda-header"), tuned, floor, sqnr)...)
}

func actQuantTable(m measured) (string, error) {
	all := m.rows(quantisedGemvRuns...)
	for _, row := range all.where("run=w4a8-rounded") {
		row.Params["formats"] += ", `8bit-weights`"
	}
	return all.table("K×N | Formats", "{k}×{n} | {formats}", each("*", "batch", micros, "1", "16", "64", "128", "256", "1024", "4096")...)
}

func tokensASecond(r result.Row) string {
	batch, _ := strconv.ParseFloat(r.Params["batch"], 64) // decode.py wrote it
	return fmt.Sprintf("%.0f", batch/r.MedianNS*1e9)
}

func generateTable(m measured) (string, error) {
	return m.rows("decode").where("batch=1").table("Batch", "{batch}",
		column{"`generate()`, tokens/s", "variant=generate", tokensASecond}, column{"A captured graph, tokens/s", "variant=fp4bench", tokensASecond})
}

func decodeTable(m measured) (string, error) {
	columns := each("*, tokens/s", "variant", tokensASecond, "bf16", "pytorch-int4", "fp4bench", "int4-head")
	steps, err := m.rows("decode").table("Batch", "{batch}", append(columns, column{"An eager call, µs of host time", "variant=eager", micros})...)
	if err != nil {
		return "", err
	}
	others, err := m.rows("decode").where("batch=1").table("Variant", "fp4bench",
		column{"A layer's four GEMMs, µs", "variant=chain", micros},
		column{"`convert`, s", "variant=convert", func(r result.Row) string { return fmt.Sprintf("%.1f", r.MedianNS/1e9) }},
		column{"A first call at a new row count, µs", "variant=new-rows", micros})
	return steps + "\n" + others, err
}

// referencesTable shows how closely PyTorch's f64 result agrees with an output that passed our own reference.
func referencesTable(m measured) (string, error) {
	all := m.rows("pytorch").where("variant=recomputed")
	if len(all) == 0 {
		return "", errors.New("PyTorch recomputed nothing")
	}
	return all.table("Case", "`{workload} {flags}`",
		column{"Equal outputs", "", func(r result.Row) string { return fmt.Sprintf("%.2f%%", 100*r.Metrics["equal"]) }},
		column{"Relative error", "", func(r result.Row) string { return fmt.Sprintf("%.1e", r.Metrics["relative"]) }},
	)
}
