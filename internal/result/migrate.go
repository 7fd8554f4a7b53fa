package result

import (
	"regexp"
	"strconv"
)

var toleranceInConfig = regexp.MustCompile(`its own tolerance of ([0-9.e+-]+)$`)

// migrateTolerance fills in Tolerance for a row of the first release, which saved it only as text in Config.
func migrateTolerance(row *Row) {
	match := toleranceInConfig.FindStringSubmatch(row.Config)
	if match == nil || row.Tolerance != 0 {
		return
	}
	if tolerance, err := strconv.ParseFloat(match[1], 64); err == nil {
		row.Tolerance = tolerance
	}
}

// migratePrecision gives gemv's built-in atomic variant the 16-bit accumulation that it has always had, and that older
// files do not record. Without it, every comparison against such a file would find the row loosened.
func migratePrecision(row *Row) {
	if row.Workload == "gemv" && row.Variant == "atomic" && row.SourceSHA256 == "" && len(row.Precision) == 0 {
		row.Precision = []string{SixteenBitSums}
	}
}
