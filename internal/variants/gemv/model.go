package gemv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

var shapeFlags = []string{"k", "n", "shape"}

// modelUse is for gemv's --model, where every variant runs every layer.
var modelUse = sweep.ModelUse{
	Workload:   "gemv",
	ShapeFlags: shapeFlags,
	TokensFlag: "batch",
	Covers: "The sum covers these projections on one shard. It leaves out attention itself, norms, activations, " +
		"routers, embeddings, the LM head and traffic between shards.",
	Roles: slices.DeleteFunc(slices.Clone(model.Roles), func(r model.Role) bool { return r == model.Router }),
	Layers: func(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
		return chooser{m, point, false}.layers(tp, nil)
	},
	Cases: cases, Points: modelPoints,
}

// modelPoints keeps --stage in the sweep where only the layers will bring quantised activations.
func modelPoints(v sweep.Values) ([]sweep.Case, error) {
	if v.Given(gemmStage.Name) && !v.Given(source.ActQuantFlag.Name) {
		v = v.With(map[string]string{source.ActQuantFlag.Name: string(quant.ActFP8Token)})
	}
	return cases(v)
}

// ModelFlags are those of `fp4bench model`.
var ModelFlags = []sweep.Flag{
	{Name: "batch", Usage: "`counts` of tokens in a step", Default: "1"},
	{Name: "tp", Usage: "`counts` of tensor-parallel shards; one shard is timed", Default: "1"},
	{Name: "weights", Usage: "time all layers but the routers in these `formats`, and not in their own", Choices: allWeights},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, in place of their own", Choices: quant.GroupSizes},
	{Name: source.ActQuantFlag.Name, Usage: "quantise the quantised layers' activations to these `formats`, and not to their own", Choices: quant.ActQuants()},
	{Name: "dtype", Usage: "`types` of the activations, in place of the model's", Choices: dtypes},
}

// LayerTaker removes from a shard the layers that another workload runs, and returns them.
type LayerTaker func(shard *model.Model, tokens, dtype string) ([]sweep.Layer, error)

// ModelCases is for `fp4bench model`, where each layer is in its own format, 16 bits included.
func ModelCases(m *model.Model, v sweep.Values, takeExperts LayerTaker) ([]sweep.Case, error) {
	use := modelUse
	use.Covers = "The sum covers the decoder's linear layers on one shard, with synthetic weights. It leaves out attention itself, " +
		"norms, activations, embeddings, the LM head and traffic between shards."
	use.Layers = func(m *model.Model, tp int64, point sweep.Values) ([]sweep.Layer, error) {
		return chooser{m, point, true}.layers(tp, takeExperts)
	}
	if err := checkFormatFlags(v); err != nil {
		return nil, err
	}
	return use.ModelCases(m, v)
}

// OnlyVariant names the one variant that can run a case, or is empty if all can.
func OnlyVariant(c sweep.Case) string {
	if c.Text("weights") == unquantised {
		return dense
	}
	return ""
}

// chooser picks the format that each layer is timed in.
type chooser struct {
	*model.Model
	flags sweep.Values
	// whole is true for `fp4bench model`.
	whole bool
}

func (c chooser) layers(tp int64, takeExperts LayerTaker) (layers []sweep.Layer, err error) {
	if err := c.chooseFormats(); err != nil {
		return nil, err
	}
	shard, err := c.Shard(tp)
	if err != nil {
		return nil, err
	}
	*c.Model = *shard
	dtype := c.dtype()
	var experts []sweep.Layer
	if takeExperts != nil {
		experts, err = takeExperts(c.Model, c.flags.Text("batch"), dtype)
		if err != nil {
			return nil, err
		}
	}
	projections, err := c.Projections()
	for _, p := range projections {
		layer := sweep.Layer{Name: p.Name, Calls: p.Calls, Flags: map[string]string{
			"k": fmt.Sprint(p.K), "n": fmt.Sprint(p.N), "weights": p.Flag(), "dtype": dtype, "group-size": "", actOrder.Name: "",
		}}
		if p.Kind == model.Integer {
			layer.Flags["group-size"] = fmt.Sprint(p.Group)
		}
		source.SetActivationFlags(layer.Flags, p.Format, c.flags)
		if p.ActOrder {
			layer.Flags[actOrder.Name] = actOrder.Value
		}
		if c.whole && !p.IsQuantised() {
			layer.Variant = dense
			c.Note("Layers in 16 bits run on %s, which is cuBLASLt on a GPU, in every variant's sum.", dense)
		}
		layers = append(layers, layer)
	}
	return append(layers, experts...), err
}

func (c chooser) dtype() string {
	if c.flags.Given("dtype") {
		return c.flags.Text("dtype")
	}
	if c.DType() == "" {
		c.Note("The config's dtype is neither float16 nor bfloat16, so --dtype is %s.", c.flags.Text("dtype"))
	}
	return cmp.Or(c.DType(), c.flags.Text("dtype"))
}

// change is a layer's own format, and the other one that it is timed in.
type change struct{ own, timed model.Format }

// chooseFormats gives each layer a format that gemv has, and reports each change.
func (c chooser) chooseFormats() error {
	if c.FormatErr != nil && !c.flags.Given("weights") {
		return needsFlag(c.FormatErr, "weights", quantisedWeights)
	}
	usual := c.commonest()
	var changes []change
	changed := map[change][]string{}
	c.Linears = slices.Clone(c.Linears)
	for i, l := range c.Linears {
		timed, err := c.formatOf(l, usual)
		if err != nil {
			return err
		}
		timed, err = source.ModelActivations(c.Model, l, timed, c.flags)
		if err != nil {
			return err
		}
		if l.Role == model.Other && !timed.ActQuant.FitsBlocks(l.K) { // as for the weights, in formatOf
			timed = timed.WithActivations(quant.ActNone)
		}
		c.Linears[i].Format = timed
		if one := (change{l.Format, timed}); l.Describe() != timed.Describe() && !isOneGroup(l, timed) {
			if changed[one] == nil {
				changes = append(changes, one)
			}
			changed[one] = append(changed[one], l.Name)
		}
		if l.ActOrder && !timed.ActOrder && !c.flags.Given("weights") {
			c.Warn("the gather that act-order needs is left out of the times: --act-order yes adds it")
		}
	}
	isInteger := func(l model.Linear) bool { return l.Kind == model.Integer }
	if c.flags.Given("group-size") && !slices.ContainsFunc(c.Linears, isInteger) {
		return errors.New("--group-size applies only to integer weights, and the model has none: add --weights")
	}
	if c.flags.Text(source.ActQuantFlag.Name) != quant.ActNone.Flag() && !slices.ContainsFunc(c.Linears, model.Linear.IsQuantised) {
		return errors.New("--act-quant needs quantised weights, and the model has none: add --weights")
	}
	for _, one := range changes {
		c.tell(one, changed[one], usual)
	}
	return nil
}

// isOneGroup reports whether the formats differ only in how they spell a single group over all of K.
func isOneGroup(l model.Linear, timed model.Format) bool {
	return l.Flag() == timed.Flag() && l.Group >= l.K && timed.Group == model.WholeRow
}

func (c chooser) tell(one change, names []string, usual model.Format) {
	which := names[0] + " is"
	if len(names) > 1 {
		which = fmt.Sprintf("%s and %d more layers are", names[0], len(names)-1)
	}
	switch {
	case c.FormatErr != nil:
		c.Note("The model's own formats are not known, and it is timed as the flags say.")
	case c.flags.Given("weights") || c.flags.Given("group-size") && one.own.Flag() == one.timed.Flag():
		c.Note("%s in %s, but timed as the flags say.", which, one.own.Describe())
	case !usual.IsQuantised():
		c.Note("The config quantises no layer, so --weights is %s.", one.timed.Flag())
	case !one.own.IsQuantised():
		c.Warn("%s in 16 bits, but timed in %s: `fp4bench model` times each layer in its own format", which, one.timed.Describe())
	default:
		c.Warn("%s in %s, which gemv does not have, and timed in %s", which, one.own.Describe(), one.timed.Describe())
	}
}

// commonest is the quantised format with the most weights, if there is any.
func (c chooser) commonest() model.Format {
	best, counts := model.Unquantised, map[model.Format]int64{}
	for _, l := range c.Linears {
		if l.IsQuantised() {
			counts[l.Format] += l.Weights()
		}
		if counts[l.Format] > counts[best] {
			best = l.Format
		}
	}
	return best
}

func (c chooser) formatOf(l model.Linear, usual model.Format) (model.Format, error) {
	f := l.Format
	if c.whole && !f.IsQuantised() && (l.Role == model.Router || !c.flags.Given("weights")) {
		return f, nil
	}
	if !f.IsQuantised() {
		f = usual
	}
	if c.flags.Given("weights") || !f.IsQuantised() {
		f = f.WithWeights(c.flags.Text("weights"))
	}
	if !slices.Contains(allWeights, f.Flag()) {
		if !c.whole {
			return f, needsFlag(fmt.Errorf("quantization_config asks for --weights %s, which gemv does not have", f.Flag()), "weights", quantisedWeights)
		}
		f = nearestIntegers(f)
	}
	// No library quantises Gemma 3n's small coefficient layers, whose K does not fill a block.
	if f.HasWholeBlocks() && l.Role == model.Other && l.K%f.Group != 0 {
		if c.whole {
			return model.Unquantised, nil
		}
		f = f.WithWeights(string(quant.Int4))
	}
	if f.Kind == model.FP8 && f.Group != quant.FP8Block {
		c.Note("FP8 with other scales than one for each row or block of 128×128 is timed as if it had those blocks.")
	}
	if f.Kind != model.Integer {
		return f, nil
	}
	f.ActOrder = c.whole && f.ActOrder || c.flags.Text(actOrder.Name) == actOrder.Value
	group := quant.GroupFlag(f.Group, l.K)
	switch {
	case c.flags.Given("group-size"):
		group = c.flags.Text("group-size")
	case slices.Contains(quant.GroupSizes, group):
	case c.whole:
		return nearestIntegers(f), nil
	case f.Group == 0:
		return f, needsFlag(errors.New("the field quantization_config.group_size is missing"), "group-size", quant.GroupSizes)
	default:
		return f, needsFlag(fmt.Errorf("quantization_config asks for --group-size %s, which gemv does not have", group), "group-size", quant.GroupSizes)
	}
	f.Group, _ = strconv.ParseInt(group, 10, 64) // it is one of quant.GroupSizes
	return f, nil
}

// nearestIntegers stands in for a format that gemv does not have, with about as many bytes.
func nearestIntegers(f model.Format) model.Format {
	if f.Kind != model.Integer {
		f = f.WithActivations(quant.ActNone)
	}
	f.Kind, f.Bits = model.Integer, min(max(int64(1)<<tensor.CeilLog2(f.Bits), 2), 8)
	if f.Group != model.WholeRow {
		f.Group = min(max(int64(1)<<tensor.CeilLog2(cmp.Or(f.Group, model.UsualGroup)), 32), 256)
	}
	return f
}

func needsFlag(err error, flag string, choices []string) error {
	return fmt.Errorf("%w\nto time the model's shapes anyway, give --%s as one of %s", err, flag, strings.Join(choices, ", "))
}
