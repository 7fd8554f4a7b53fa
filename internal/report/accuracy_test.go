package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
)

const awkwardName = "=<b>layer\x1b"

func TestNamesStayTextInAccuracyAndInLists(t *testing.T) {
	scheme := loss.Scheme{Format: "nvfp4", Recipe: "torchao"}
	found := &loss.Report{Model: awkwardName, Schemes: []loss.Row{{Scheme: scheme}}, Layers: []loss.Row{
		{Name: awkwardName, Scheme: scheme, SQNR: new(20.0)}, {Name: "exact", Number: 1, Scheme: scheme},
	}}
	listing := model.Listing{Name: awkwardName, Layers: []model.Entry{{Name: awkwardName, Weights: 1, Count: 1}}}
	for _, format := range AccuracyFormats {
		var out strings.Builder
		if err := Accuracy(&out, format, found, 5); err != nil {
			t.Fatal(err)
		}
		if format != "html" {
			if err := Layers(&out, format, listing); err != nil {
				t.Fatal(err)
			}
		}
		page := out.String()
		isMarkup := format == "html" || format == "markdown"
		if strings.Contains(page, "\x1b") || strings.Contains(page, "\n=") || isMarkup && strings.Contains(page, "<b>") || strings.Contains(page, "NaN") {
			t.Errorf("%s:\n%s", format, page)
		}
	}
}

func TestAChartOfManyLayersKeepsTheWorst(t *testing.T) {
	scheme := loss.Scheme{Format: "fp8"}
	found := &loss.Report{Schemes: []loss.Row{{Scheme: scheme}}}
	for i := range 10_000 {
		found.Layers = append(found.Layers, loss.Row{Name: fmt.Sprint("layer ", i), Number: i, Scheme: scheme, SQNR: new(30.0)})
	}
	found.Layers[777].SQNR = new(12.0)
	dots := sqnrChart(found).Curves[0].Dots
	if len(dots) > mostLayerDots || !strings.Contains(fmt.Sprint(dots), "layer 777,") {
		t.Errorf("got %d dots: %v", len(dots), dots)
	}
}
