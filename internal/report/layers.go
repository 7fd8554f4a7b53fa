package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
)

// Layers renders `model --list` as a table, markdown, JSON or CSV.
func Layers(w io.Writer, format string, l model.Listing) error {
	switch format {
	case "json":
		return writeJSON(w, l)
	case "csv":
		return writeLayersCSV(w, l)
	case "markdown":
		return document{listSection(l)}.writeMarkdown(w)
	}
	return document{listSection(l)}.writeText(w)
}

func listSection(l model.Listing) section {
	s := section{
		title:   fmt.Sprintf("Linear layers of %s at tp=%d", l.Name, l.TP),
		columns: []column{{"layer", false}, {"K×N", true}, {"format", false}, {"weights", true}, {"count", true}},
	}
	prefix := commonStart(l.Layers)
	var weights, bits float64
	for _, e := range l.Layers {
		s.rows = append(s.rows, []string{strings.TrimPrefix(e.Name, prefix), entryShape(e), e.Label(), quantity(float64(e.Weights)), fmt.Sprint(e.Count)})
		all := float64(e.Weights) * float64(e.Count)
		weights, bits = weights+all, bits+all*float64(e.Bits)
		if e.Down.K > 0 {
			s.notes = appendNew(s.notes, describeExperts(e))
		}
	}
	if prefix != "" {
		s.notes = append(s.notes, fmt.Sprintf("Names are shown without the %q that they begin with.", prefix))
	}
	s.notes = slices.Concat(s.notes, []string{
		fmt.Sprintf("In all, %s weights of %.2f bits on average, excluding scales.", quantity(weights), bits/weights),
	}, footprintNotes(l.Footprint), l.Notes)
	return s
}

func footprintNotes(f model.Footprint) (notes []string) {
	if h := f.Head; h.K > 0 {
		tied := map[bool]string{true: ", tied to the embedding"}[h.Tied]
		notes = append(notes, fmt.Sprintf("The LM head is %d×%d in %s%s.", h.K, h.N, h.Label(), tied))
	}
	if f.WeightBytes > 0 {
		notes = append(notes, fmt.Sprintf("With scales, embeddings and the head, the weights take %s.", size(f.WeightBytes)))
	}
	if f.KVBytesPerToken > 0 {
		notes = append(notes, fmt.Sprintf("A token adds %s to a 16-bit KV cache.", size(f.KVBytesPerToken)))
	}
	return notes
}

func appendNew(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

// commonStart is the first entry's name up to and including the layer index, such as "model.layers.*.".
func commonStart(entries []model.Entry) string {
	const number = ".*."
	if start, _, found := strings.Cut(entries[0].Name, number); found {
		return start + number
	}
	return ""
}

func entryShape(e model.Entry) string {
	switch {
	case e.K == 0:
		return plural(int(e.Experts), "expert")
	case e.Experts > 0:
		return fmt.Sprintf("%d of %d×%d", e.Experts, e.K, e.N)
	}
	return fmt.Sprintf("%d×%d", e.K, e.N)
}

func describeExperts(e model.Entry) string {
	up := "up"
	if e.Gated {
		up = "gate+up"
	}
	text := fmt.Sprintf("An expert has %s of %d×%d and down of %d×%d.", up, e.Up.K, e.Up.N, e.Down.K, e.Down.N)
	if e.TopK > 0 {
		text += fmt.Sprintf(" A token is routed to %d.", e.TopK)
	}
	return text
}

// quantity formats a count to three significant digits: 58.7 M.
func quantity(count float64) string {
	if count < 1000 {
		return fmt.Sprint(count)
	}
	return scaled(count/1000, 3, "k", "M", "G", "T")
}

func writeLayersCSV(w io.Writer, l model.Listing) error {
	var records []record
	for _, e := range l.Layers {
		r := record{
			"name": e.Name, "role": string(e.Role), "k": unlessZero(e.K), "n": unlessZero(e.N), "experts": unlessZero(e.Experts),
			"top_k": unlessZero(e.TopK), "format": e.Kind, "bits": fmt.Sprint(e.Bits), "group_size": unlessZero(e.Group),
			"weights": fmt.Sprint(e.Weights), "count": fmt.Sprint(e.Count), "layers": e.Layers,
		}
		if e.ActQuant != quant.ActNone {
			r["act_quant"] = string(e.ActQuant)
		}
		records = append(records, r)
	}
	return writeCSV(w, strings.Fields("name role k n experts top_k format bits group_size weights count layers"), records)
}
