// Package policy decides how a model's layers are timed, for `model` and for a workload's --model alike. A layer runs in its
// own format unless a flag chooses another. Routed experts run on moe, and all else on gemv. A layer that its workload cannot
// run as it is stays untimed, and nothing stands in for it.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const weights, groupSize, actOrder = "weights", "group-size", "act-order"

// Shard turns m into one of tp shards, with each layer in the format that it is timed in at this point of the sweep.
func Shard(m *model.Model, tp int64, point sweep.Values) error {
	if err := chooseFormats(m, point); err != nil {
		return err
	}
	shard, err := m.Shard(tp)
	if err == nil {
		*m = *shard
	}
	return err
}

func chooseFormats(m *model.Model, point sweep.Values) error {
	if m.FormatErr != nil && !point.Given(weights) {
		return fmt.Errorf("%w\nto time the model's shapes anyway, choose a format with --weights", m.FormatErr)
	}
	own := m.Linears
	m.Linears = slices.Clone(own)
	for i, l := range own {
		timed, err := source.ModelActivations(m, l, chosenFormat(l, point), point)
		if err != nil {
			return err
		}
		if l.Role == model.Other && !timed.ActQuant.FitsBlocks(l.K) { // as for the weights, in FormatUnder
			timed = timed.WithActivations(quant.ActNone)
		}
		m.Linears[i].Format = timed
	}
	noteChanges(m, own)
	isInteger := func(l model.Linear) bool { return l.Kind == model.Integer }
	switch {
	case point.Given(groupSize) && !slices.ContainsFunc(m.Linears, isInteger):
		return errors.New("--group-size applies only to integer weights, and the model has none: add --weights")
	case point.Text(source.ActQuantFlag.Name) != quant.ActNone.Flag() && !slices.ContainsFunc(m.Linears, model.Linear.IsQuantised):
		return errors.New("--act-quant needs quantised weights, and the model has none: add --weights")
	}
	return nil
}

func chosenFormat(l model.Linear, point sweep.Values) model.Format {
	chosen := ""
	if point.Given(weights) {
		chosen = point.Text(weights)
	}
	f := l.FormatUnder(chosen)
	if f.Kind == model.Integer && point.Given(groupSize) {
		f.Group = point.Int(groupSize)
	}
	if f.Kind == model.Integer && point.Given(actOrder) {
		f.ActOrder = point.Text(actOrder) == "yes"
	}
	return f
}

func describe(f model.Format) string {
	if f.ActOrder {
		return f.Describe() + " with act-order"
	}
	return f.Describe()
}

// noteChanges has a note for each of the model's own formats that the flags replace.
func noteChanges(m *model.Model, own []model.Linear) {
	if m.FormatErr != nil {
		m.Note("The model's own formats are not known, and it is timed as the flags say.")
		return
	}
	var formats []string
	changed := map[string][]string{}
	for i, l := range own {
		if format := describe(l.Format); format != describe(m.Linears[i].Format) {
			if changed[format] == nil {
				formats = append(formats, format)
			}
			changed[format] = append(changed[format], l.Name)
		}
	}
	for _, format := range formats {
		which := changed[format][0] + " is"
		if more := len(changed[format]) - 1; more > 0 {
			which = fmt.Sprintf("%s and %d more layers are", changed[format][0], more)
		}
		m.Note("%s in %s, but timed as the flags say.", which, format)
	}
}

// Workload is what the policy needs to know of gemv or moe. What it can run follows from its flags' choices.
type Workload struct {
	Name  string
	Flags []sweep.Flag
}

// Layer adds a format's flags to a layer with at most k inputs, or says why the workload cannot run it.
func (w Workload) Layer(layer sweep.Layer, m *model.Model, f model.Format, k int64, point sweep.Values) sweep.Layer {
	own := layer.Flags
	own[weights], own[groupSize], own[actOrder] = f.Flag(), "", ""
	if f.Kind == model.Integer {
		own[groupSize] = quant.GroupFlag(f.Group, k)
	}
	if f.ActOrder {
		own[actOrder] = "yes"
	}
	source.SetActivationFlags(own, f, point)
	switch {
	case !w.Takes(weights, own[weights]):
		layer.Untimed = w.lacks(describe(f), weights)
	case f.Kind == model.Integer && f.Group == 0:
		layer.Untimed = w.lacks(f.Flag()+" without a quantization_config.group_size", groupSize)
	case f.Kind == model.Integer && !w.Takes(groupSize, own[groupSize]):
		layer.Untimed = w.lacks(f.Describe(), groupSize)
	case f.ActOrder && !w.Takes(actOrder, own[actOrder]):
		layer.Untimed = w.lacks(describe(f), weights)
	case f.Kind != model.FP8 || f.Group == quant.FP8Block:
	case f.Group == model.WholeRow || f.Group%quant.FP8Block == 0:
		m.Note("An FP8 scale that spans several blocks of 128×128 is repeated for each.")
	default:
		layer.Untimed = w.lacks("fp8 in blocks of "+strconv.FormatInt(f.Group, 10), weights)
	}
	return layer
}

// Takes reports whether the workload has a flag with that choice.
func (w Workload) Takes(flag, value string) bool { return slices.Contains(w.choices(flag), value) }

func (w Workload) choices(flag string) []string {
	if i := slices.IndexFunc(w.Flags, func(f sweep.Flag) bool { return f.Name == flag }); i >= 0 {
		return w.Flags[i].Choices
	}
	return nil
}

func (w Workload) lacks(format, remedy string) string {
	return fmt.Sprintf("%s does not run %s; for a stand-in, give --%s as one of %s", w.Name, format, remedy, strings.Join(w.choices(remedy), ", "))
}

// DType is that of --dtype, or else the model's.
func DType(m *model.Model, point sweep.Values) string {
	switch {
	case point.Given("dtype"):
	case m.DType() != "":
		return m.DType()
	default:
		m.Note("The config's dtype is neither float16 nor bfloat16, so --dtype is %s.", point.Text("dtype"))
	}
	return point.Text("dtype")
}
