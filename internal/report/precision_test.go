package report

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

const impreciseReason = "it needs 8bit-weights"

// impreciseFile is a sweep whose fastest variant is imprecise, and whose baseline states a precision.
func impreciseFile() *result.File {
	f := resulttest.File()
	for size := 1; size <= 2; size++ {
		stated, quick := steady(size, "stated", 4000), steady(size, "quick", 1234)
		stated.Precision, quick.Status, quick.Reason = []string{result.SixteenBitSums}, result.Imprecise, impreciseReason
		f.Results = append(f.Results, stated, steady(size, "strict", 2000), quick)
	}
	return f
}

func mustMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
}

func TestEveryFormatShowsAnImpreciseRowsTimeAndReason(t *testing.T) {
	f := impreciseFile()
	for _, format := range FormatNames(true) {
		outputs := []string{rendered(t, format, f), rendered(t, format, f, f), compared(t, format, f, f, gate)}
		for _, out := range outputs {
			mustMatch(t, out, `1\.?234`, impreciseReason, `(?i)imprecise`)
			if format != "gobench" {
				mustMatch(t, out, result.SixteenBitSums)
			}
		}
	}
}

func TestAnImpreciseRowIsNeverRanked(t *testing.T) {
	f := impreciseFile()
	mustMatch(t, rendered(t, "table", f), `^ stated .* baseline .* 16bit-sums +ok$`, `^ quick +1.234 µs .* B +- .* imprecise$`, `2.00x +imprecise 1.234 µs$`)
	mustMatch(t, rendered(t, "csv", f), `,quick,imprecise,.*,5,5,,,,`, `,arithmetic_ns,precision,`)
	if out := rendered(t, "gobench", f); strings.Contains(out, "variant=quick") {
		t.Errorf("benchstat would rank it:\n%s", out)
	}
	page := rendered(t, "html", f)
	mustMatch(t, page, ` best">\s*<th[^>]*>strict<`, `<g class="curve c2 unranked">`, `quick \(imprecise\)`)
	if strings.Count(page, ` best">`) != 2 || strings.Contains(page, `<g class="curve c2">`) {
		t.Errorf("the page ranks it:\n%s", page)
	}

	f.Results = []result.Row{f.Results[2], f.Results[1]}
	if out := rendered(t, "table", f); strings.Contains(out, "baseline") {
		t.Errorf("it is the baseline:\n%s", out)
	}
}

func TestAnImpreciseLayerLeavesAModelWithoutATotal(t *testing.T) {
	f := modelFile()
	f.Results[5].Status = result.Imprecise
	f.SetModels(f.Models)
	if total, summed := f.Models[0].PerTokenNS["fast"]; summed {
		t.Errorf("its total is %g", total)
	}
	mustMatch(t, rendered(t, "table", f), `^ fast +wide imprecise +- +- +-$`)
}

func TestAnImpreciseConfigurationIsNotTheFastest(t *testing.T) {
	row := result.Row{Status: result.Wrong, Timing: result.Timing{Trials: []result.Candidate{
		{Config: "a", MedianNS: 1, Status: result.Imprecise}, {Config: "b", MedianNS: 2, Status: result.OK}, {Config: "c", Status: result.Wrong},
	}}}
	mustMatch(t, sweepSummary(row), "1 ok, 1 imprecise, 1 wrong", "the fastest right one is b")
}

func TestVerifyCountsImpreciseCasesAndStillShowsAWrongOne(t *testing.T) {
	f := resulttest.File()
	for size := range 2 * mostFaultsShown {
		row := steady(size, "mine", 1)
		row.Status, row.Reason, row.Precision = result.Imprecise, impreciseReason, []string{result.SixteenBitSums}
		f.Results = append(f.Results, row)
	}
	f.Results[len(f.Results)-1].Status = result.Wrong
	var out strings.Builder
	if err := Verification(&out, f); err != nil {
		t.Fatal(err)
	}
	mustMatch(t, out.String(), `ok +imprecise +wrong +failed +skipped +precision$`, `mine +0 +19 +1 +0 +0 +16bit-sums$`, "mine is wrong", "has more such cases")
}

func TestPrecisionShowsOnlyWhereARowHasOne(t *testing.T) {
	base, next := twoRuns()
	for _, format := range []string{"table", "markdown", "html"} {
		if out := rendered(t, format, base) + rendered(t, format, base, next) + compared(t, format, base, next, gate); strings.Contains(out, "precision") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
	next.Results[0].Precision = []string{result.SixteenBitSums}
	mustMatch(t, rendered(t, "table", base, next), `^ same .* 16bit-sums in new/1$`)
}

func TestASkippedRowShowsNoPrecision(t *testing.T) {
	absent := result.Row{Workload: "cast", Variant: "absent", Status: result.Skipped, Reason: "it is not installed"}
	absent.Precision = []string{result.SixteenBitSums}
	if out := rendered(t, "table", resulttest.File(absent)); strings.Contains(out, "precision") || !strings.Contains(out, absent.Reason) {
		t.Errorf("got\n%s", out)
	}
}

func TestALongPrecisionMovesUnderATerminalsTable(t *testing.T) {
	f := impreciseFile()
	f.Results[0].Precision = []string{result.SixteenBitSums, result.EightBitWeights}
	out := rendered(t, "table", f)
	mustMatch(t, out, "^stated: precision 16bit-sums,8bit-weights$")
	for line := range strings.Lines(out) {
		if utf8.RuneCountInString(line) > TextWidth+1 {
			t.Errorf("too wide: %s", line)
		}
	}
}
