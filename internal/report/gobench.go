package report

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
)

func writeRunsGobench(w io.Writer, r Runs) error {
	_, err := w.Write(gobench(r.Files))
	return err
}

// writeComparisonGobench is for `benchstat -col side`, which ignores the lines that begin with #.
func writeComparisonGobench(w io.Writer, c *compare.Comparison) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "side: base\n%sside: new\n%s", gobench(c.Base), gobench(c.New))
	for _, row := range c.Rows {
		for _, note := range launchNotes(row) {
			fmt.Fprintln(&out, Plain("# "+row.Name()+": "+note))
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// gobench writes one line for each round, since samples within one are not independent. Labels stay out:
// benchstat would put runs with different ones, such as two commits, in separate tables.
func gobench(files []*result.File) []byte {
	var out bytes.Buffer
	for _, f := range files {
		fmt.Fprintf(&out, "device-kind: %s\ndevice: %s\ntiming: %s\ncache: %s\n",
			Plain(f.Device.Kind), Plain(f.Device.Name), Plain(f.Settings.Timing), Plain(f.Settings.Cache))
		for _, row := range f.Results {
			if row.Ranked() {
				writeRounds(&out, row)
			} else if hasTime(&row) {
				// A comment, because benchstat would rank a benchmark line and count it in its geomean.
				fmt.Fprintln(&out, Plain(fmt.Sprintf("# %s is %s, at %s ns/op: %s", row.Name(), row.Status, number(row.Time(f.Settings.Statistic)), row.Reason)))
			}
		}
	}
	return out.Bytes()
}

// coreCount matches a suffix that benchstat would strip from a name as GOMAXPROCS.
var coreCount = regexp.MustCompile(`-\d+$`)

func writeRounds(out *bytes.Buffer, row result.Row) {
	// A benchmark's name is one word, with a capital first.
	name := []rune(strings.Join(strings.Fields(Plain(result.Name(row.Workload, row.Case, "variant="+row.Variant))), "_"))
	name[0] = unicode.ToUpper(name[0])
	if coreCount.MatchString(string(name)) {
		name = append(name, '_')
	}
	for _, ns := range row.Rounds() {
		fmt.Fprintf(out, "Benchmark%s 1 %s ns/op", string(name), number(ns))
		if row.BytesMoved > 0 {
			fmt.Fprintf(out, " %s MB/s", number(significant(float64(row.BytesMoved)/ns*1e3, 6)))
		}
		if row.PeakBytes > 0 {
			fmt.Fprintf(out, " %d peak-B", row.PeakBytes)
		}
		out.WriteByte('\n')
	}
}
