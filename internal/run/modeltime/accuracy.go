package modeltime

import (
	"errors"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/run/accuracy"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Schemes lists the formats whose SQNR a sweep with these flags shows.
func Schemes(m *model.Model, flags map[string]string) ([]loss.Scheme, error) {
	if m.Stored == nil || slices.ContainsFunc(m.Linears, model.Linear.IsQuantised) {
		return nil, errors.New("--accuracy needs a folder that holds the model's 16-bit weights")
	}
	var formats []string
	if v := sweep.NewValues(Flags, flags, false); v.Given("weights") {
		for _, point := range v.Choices("weights").Points {
			if point[0].Value != model.Unquantised.Flag() {
				formats = append(formats, point[0].Value)
			}
		}
	}
	if len(formats) == 0 {
		return nil, errors.New("--accuracy needs a format to quantise to: add --weights")
	}
	given := map[string]string{"scheme": strings.Join(formats, ",")}
	if groups, has := flags["group-size"]; has {
		given["group-size"] = groups
	}
	return accuracy.Schemes(sweep.NewValues(accuracy.Flags, given, false))
}

// sqnrOf is 0 for a format that was not measured, or that loses nothing.
func sqnrOf(f model.Format, measured []loss.Row) float64 {
	for _, row := range measured {
		if string(row.Format) == f.Flag() && (f.Kind != model.Integer || row.Group == f.Group) && row.SQNR != nil {
			return *row.SQNR
		}
	}
	return 0
}
