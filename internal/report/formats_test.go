package report

import (
	"encoding/csv"
	"html"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func anyValue(_, _, _ string) bool { return true }

var gate = compare.Options{Threshold: compare.DefaultThreshold, MemoryThreshold: compare.DefaultMemoryThreshold, Implied: anyValue}

func rendered(t *testing.T, format string, files ...*result.File) string {
	t.Helper()
	var out strings.Builder
	if err := FormatNamed(format).Runs(&out, Runs{files, anyValue}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func compared(t *testing.T, format string, base, next *result.File, options compare.Options) string {
	t.Helper()
	var out strings.Builder
	c, err := compare.Files([]*result.File{base}, []*result.File{next}, options)
	if err == nil {
		err = FormatNamed(format).Comparison(&out, c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func steady(size int, variant string, ns float64) result.Row {
	return resulttest.Row(size, variant, ns, ns, ns, ns, ns)
}

// twoRuns has only the required fields, and differs in every way that compare tells apart.
func twoRuns() (base, next *result.File) {
	base = resulttest.File(steady(1000, "same", 2000), steady(1000, "slower", 1000), steady(1000, "faster", 1000), steady(1000, "accepted", 1000),
		steady(2000, "noisy", 1000), steady(2000, "larger", 1000), steady(2000, "deleted", 1000), steady(2000, "broken", 1000))
	next = resulttest.File(steady(1000, "same", 2010), steady(1000, "slower", 1050), steady(1000, "faster", 800), steady(1000, "accepted", 1200),
		resulttest.Row(2000, "noisy", 950, 1000, 1040, 1080, 1130), steady(2000, "larger", 1000), steady(2000, "added", 1000), steady(2000, "broken", 1000))
	next.Results[5].PeakBytes, next.Results[7].Status, next.Results[7].Reason = 3000, result.Wrong, "1 of 9 elements differ"
	base.Results[1].Launches, next.Results[1].Launches = twoPasses()
	base.Results[0].Launches, next.Results[0].Launches = twoPasses()
	base.Path, next.Path, next.Tool.Version = "runs/base/1.json", "runs/new/1.json", "v2"
	return base, next
}

// twoPasses has a launch that stays, one that spills, and one that is added.
func twoPasses() (base, next []result.Launch) {
	product := result.Launch{
		Kernel: "product", Grid: [3]int64{264, 1, 1}, Block: [3]int64{256, 1, 1}, Count: 1,
		Registers: 64, BlocksPerSM: 4, Occupancy: 0.5, LimitedBy: result.LimitedByRegisters, Waves: 0.5,
	}
	steady, spilled, added := product, product, product
	steady.Kernel, added.Kernel, added.Grid = "steady", "clear", [3]int64{8, 11, 1}
	spilled.Registers, spilled.LocalBytes, spilled.BlocksPerSM, spilled.Occupancy, spilled.Waves = 80, 24, 3, 0.375, 2.0/3
	return []result.Launch{steady, product}, []result.Launch{added, steady, spilled}
}

func TestEveryFormatShowsChangedLaunchesBesideASlowerRowOnly(t *testing.T) {
	for _, format := range Formats {
		base, next := twoRuns()
		out := compared(t, format.Name, base, next, gate)
		if strings.Count(out, "clear") != 1 || !strings.Contains(out, "registers") || strings.Contains(out, "steady") {
			t.Errorf("%s:\n%s", format.Name, out)
		}
		base.Results[1].Launches = nil
		if out := compared(t, format.Name, base, next, gate); strings.Contains(out, "clear") || strings.Contains(out, "product") {
			t.Errorf("%s, where BASE has no launches:\n%s", format.Name, out)
		}
	}
}

func TestEachFactOfALaunchIsShownWhenItChanges(t *testing.T) {
	base := result.Launch{Kernel: "a", Grid: [3]int64{1, 1, 1}, Block: [3]int64{32, 1, 1}, Count: 1, Waves: 1}
	next := result.Launch{
		Kernel: "b", Grid: [3]int64{1, 1, 11}, Block: [3]int64{32, 11, 1}, Count: 2, Registers: 3, LocalBytes: 4, SharedBytes: 5,
		BlocksPerSM: 6, Occupancy: 0.0625, LimitedBy: result.LimitedByShared, Waves: 1.25,
	}
	got := launchNotes(compare.Row{LaunchChanges: []compare.LaunchChange{{Base: &base, New: &next}, {Base: &base}}})
	want := []string{
		"launch b: kernel a → b, grid 1 → 1x1x11, block 32 → 32x11, registers 0 → 3, local memory 0 B → 4 B, shared memory 0 B → 5 B, " +
			"blocks per SM 0 → 6, occupancy 0% → 6.25%, limited by - → shared memory, waves 1 → 1.25, count 1 → 2",
		"launch a: gone (grid 1, block 32, count 1)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	many := compare.Row{LaunchChanges: slices.Repeat([]compare.LaunchChange{{Base: &base}}, 50)}
	if notes := briefLaunchNotes(many); len(notes) != 5 || !strings.HasPrefix(notes[4], "46 more") {
		t.Errorf("got %q", notes)
	}
}

func TestTwoRunsMatchTheirGoldenFiles(t *testing.T) {
	base, next := twoRuns()
	options := gate
	options.Accept = []result.Pattern{"accepted"}
	for _, format := range []string{"table", "markdown", "csv"} {
		matchGolden(t, "comparison."+format, compared(t, format, base, next, options))
	}
	matchGolden(t, "side-by-side.table", rendered(t, "table", base, next))
	matchGolden(t, "required-fields.table", rendered(t, "table", base))
}

func TestMarkdownFitsAComment(t *testing.T) {
	base, next := resulttest.File(), resulttest.File()
	for size := range 2000 {
		base.Results, next.Results = append(base.Results, steady(size, "a", 100)), append(next.Results, steady(size, "a", 100))
	}
	text := compared(t, "markdown", base, resulttest.Slowed(next, 1999, 2), gate)
	if len(text) > 65536 || !strings.Contains(text, "size=1999 | a |") || !strings.Contains(text, "would not fit") {
		t.Errorf("%d bytes, beginning %.400s", len(text), text)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const awkward = "=1+1 <script>x</script> \x1b[2J\u202e|[a](http://b) @team\nBenchmarkFake"
	f := resulttest.File(steady(1, awkward, 5), steady(2, awkward, 6), steady(3, awkward, 7))
	f.Path, f.Device.Name, f.Tool.Version, f.Settings.Cache, f.Settings.Statistic = awkward, awkward, awkward, awkward, awkward
	f.Labels, f.Warnings, f.Results[2].Status = map[string]string{awkward: awkward}, []string{awkward}, result.Wrong
	for i := range f.Results {
		r := &f.Results[i]
		r.Workload, r.Case, r.Params[awkward], r.Reason, r.Config, r.Route = awkward, r.Case+"/"+awkward, awkward, awkward, awkward, awkward
		r.Precision = []string{awkward}
		r.Metrics, r.Launches = map[string]float64{awkward: -1}, []result.Launch{{Kernel: awkward}}
	}
	f.Results[1].Status = result.Imprecise
	slower := resulttest.Slowed(f, 0, 3)
	slower.Results[0].Precision = []string{awkward + "2"}
	slower.Results[0].Launches = []result.Launch{{Kernel: awkward + "2", LimitedBy: awkward}, {Kernel: awkward, LimitedBy: awkward}}
	banned := map[string][]string{"html": {"<script"}, "markdown": {"<script", "[a](", "http://", "@team", "\u202e|"}}
	for _, format := range slices.DeleteFunc(FormatNames(true), func(name string) bool { return name == "json" }) {
		outputs := []string{rendered(t, format, f), rendered(t, format, f, slower), compared(t, format, f, slower, gate)}
		for _, out := range outputs {
			for _, text := range append(banned[format], "\x1b", "\u202e", "\nBenchmarkFake") {
				if strings.Contains(out, text) {
					t.Errorf("%s passes on %q", format, text)
				}
			}
			if format != "csv" {
				continue
			}
			lines, err := csv.NewReader(strings.NewReader(out)).ReadAll()
			if err != nil || slices.ContainsFunc(slices.Concat(lines...), func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
				t.Errorf("a formula, or %v, in:\n%s", err, out)
			}
		}
	}
}

func TestThePageDrawsToScaleAndNeedsNothingElse(t *testing.T) {
	page := rendered(t, "html", sampleFile())
	for _, want := range []string{
		`<rect class="over" width="80.0%"`, `<line class="floor" x1="75.0%"`, "<th>sqnr_db</th>", "<td>20.5</td>",
		"Sweep of size", "tuned, size=8440000000/dtype=bf16: 13.50 ms", "3 of 9 elements differ", "Incomplete",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	needsNothingElse(t, page)
}

func TestThePageHasEachFigureUnderItsHeader(t *testing.T) {
	page := rendered(t, "html", sampleFile())
	texts := func(row string) (all []string) {
		for _, cell := range regexp.MustCompile(`<t[hd](?: [^>]*)?>([^<]*)`).FindAllStringSubmatch(row, -1) {
			all = append(all, cell[1])
		}
		return all
	}
	rows := strings.Split(page, "<tr")
	headers, tuned := texts(rows[1]), texts(rows[3])
	for header, want := range map[string]string{
		"variant": "tuned", "time": "1.600 µs", "of floor": "93.8%", "speedup": "1.25x", "GB/s": "2500", "peak": "4.00 MB", "spread": "±0.5%",
	} {
		if got := tuned[slices.Index(headers, header)]; got != want {
			t.Errorf("%s is %s, want %s", header, got, want)
		}
	}
}

func needsNothingElse(t *testing.T, page string) {
	t.Helper()
	if found := regexp.MustCompile(`https?:|src=|href="[^#]|url\(|@import|ZgotmplZ`).FindString(page); found != "" {
		t.Errorf("the page holds %s", found)
	}
}

func TestTheComparisonPageHasTheWorstFirstAndDrawsToScale(t *testing.T) {
	base, next := twoRuns()
	page := compared(t, "html", base, next, gate)
	var order []string
	for _, match := range regexp.MustCompile(`scope="row">(\w+)`).FindAllStringSubmatch(page, -1) {
		order = append(order, match[1])
	}
	if got, want := strings.Join(order, " "), "broken deleted accepted slower larger noisy same faster added"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// The axis ends at 20%. The slower row is +5.0%, from +4.0% to +6.1%, and the threshold is 3%.
	for _, want := range []string{"+20%", `cx="62.5%"`, `x1="59.9%" x2="65.1%"`, `x="42.5%" width="15.0%"`, "+4.0% to +6.1%", "registers <b>64 → 80</b>"} {
		if !strings.Contains(html.UnescapeString(page), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	needsNothingElse(t, page)
}

func TestShapesAreSweptAlongTheirBytes(t *testing.T) {
	f := resulttest.File(steady(10, "a", 5), steady(20, "a", 6))
	f.Results[0].Params["n"], f.Results[1].Params["n"] = "1", "2"
	if page := rendered(t, "html", f); strings.Count(page, "Sweep of") != 1 || !strings.Contains(page, "Sweep of bytes moved") {
		t.Error("two cases that differ in two numbers make no curve")
	}
}

// Whatever the reader accepts must render in every format, and must not be slower than itself.
func FuzzAnyFile(f *testing.F) {
	fixture, err := os.ReadFile("../result/testdata/schema1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(fixture)
	const row = `{"workload":"w","variant":"v","status":"ok","median_ns":2,"floor_ns":1,"rounds_ns":[1,2,3,4,5],"samples_ns":[1,3],"bytes_moved":8,"params":`
	f.Add([]byte(`{"schema":1,"complete":true,"settings":{"timing":"t","cache":"c"},"device":{"kind":"k","name":"n"},` +
		`"results":[` + row + `{"k":"1"}},` + row + `{"k":"90"}}]}`))
	f.Add([]byte(`{"schema":1,"complete":true,"settings":{"timing":"t","cache":"c"},"device":{"kind":"k","name":"n"},"shard":{"index":1,"count":1},` +
		`"results":[` + row + `{},"launches":[{"kernel":"k","grid":[2,1,1],"waves":1}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := result.Parse(text)
		if err != nil {
			return
		}
		c, _ := compare.Files([]*result.File{file}, []*result.File{file}, gate)
		for _, format := range Formats {
			rendered(t, format.Name, file)
			rendered(t, format.Name, file, file)
			if err := Explain(io.Discard, []*result.File{file}, format.Name); err != nil {
				t.Fatal(err)
			}
			if c != nil {
				if err := format.Comparison(io.Discard, c); err != nil {
					t.Fatal(err)
				}
			}
		}
		if c != nil && slices.ContainsFunc(c.Rows, func(r compare.Row) bool { return r.Verdict == compare.Slower || r.Verdict == compare.Missing }) {
			t.Errorf("the file fails against itself: %+v", c.Rows)
		}
	})
}

func TestGobenchGivesNoNameACoreCount(t *testing.T) {
	text := string(gobench([]*result.File{resulttest.File(resulttest.Row(8, "mine-2", 5), resulttest.Row(8, "mine-v2", 5))}))
	if !strings.Contains(text, "variant=mine-2_ 1 ") || !strings.Contains(text, "variant=mine-v2 1 ") {
		t.Errorf("got %s", text)
	}
}
