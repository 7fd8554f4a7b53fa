package moe

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const limitFlag, alphaFlag = "swiglu-limit", "swiglu-alpha"

var (
	activations = []string{activation.SiLU, activation.GELU, activation.TanhGELU, activation.GPTOSS, activation.SwiGLUOAI, activation.SquaredReLU}
	gluFlags    = []sweep.Flag{
		{Name: "activation", Usage: "the gate's `functions`; relu2 has no gate", Choices: activations},
		{Name: limitFlag, Usage: "`bounds` that clamp gate and up in a SwiGLU, where 0 is none (default: none for silu, else 7)"},
		{Name: alphaFlag, Usage: "`factors` inside the sigmoid of swigluoai and gpt-oss (default 1.702)"},
	}
)

func gluOf(c sweep.Case) activation.GLU {
	glu := activation.Named(c.Text("activation"))
	if limit, err := strconv.ParseFloat(c.Text(limitFlag), 32); err == nil && glu.HasLimit() {
		glu.Limit = float32(limit)
	}
	if alpha, err := strconv.ParseFloat(c.Text(alphaFlag), 32); err == nil && glu.HasAlpha() {
		glu.Alpha = float32(alpha)
	}
	return glu
}

// floatAxis has one point, without a parameter, for a flag that is not given.
func floatAxis(v sweep.Values, flag string) sweep.Axis {
	if !v.Given(flag) {
		return sweep.Axis{Points: [][]sweep.Param{nil}}
	}
	var values []float32
	for word := range strings.SplitSeq(v.Text(flag), ",") {
		x, err := strconv.ParseFloat(strings.TrimSpace(word), 32)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) || math.Signbit(x) || x == 0 && flag == alphaFlag {
			return sweep.Axis{Err: fmt.Errorf("--%s: %q is not a positive number", flag, word)}
		}
		values = append(values, float32(x))
	}
	return sweep.Along(flag, values...)
}

// withoutDefaultGLU drops a limit or an alpha that changes nothing, so that equal cases have one name.
func withoutDefaultGLU(cases []sweep.Case) []sweep.Case {
	for i, c := range cases {
		glu, usual := gluOf(c), activation.Named(c.Text("activation"))
		cases[i].Params = slices.DeleteFunc(c.Params, func(p sweep.Param) bool {
			return p.Name == limitFlag && glu.Limit == usual.Limit || p.Name == alphaFlag && glu.Alpha == usual.Alpha
		})
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(cases, func(c sweep.Case) bool {
		repeated := seen[c.String()]
		seen[c.String()] = true
		return repeated
	})
}

// checkGLUFlags refuses a limit or an alpha that none of the activations has.
func checkGLUFlags(v sweep.Values) error {
	chosen := v.Choices("activation")
	isUnused := func(flag string, has func(activation.GLU) bool) bool {
		return v.Given(flag) && !slices.ContainsFunc(chosen.Points, func(p []sweep.Param) bool { return has(activation.Named(p[0].Value)) })
	}
	switch {
	case chosen.Err != nil:
		return chosen.Err
	case isUnused(limitFlag, activation.GLU.HasLimit):
		return errors.New("--swiglu-limit applies only to the activations silu, swigluoai and gpt-oss")
	case isUnused(alphaFlag, activation.GLU.HasAlpha):
		return errors.New("--swiglu-alpha applies only to the activations swigluoai and gpt-oss")
	}
	return nil
}

// setGLU adds the config's activation, limit and alpha to a layer's flags, where the user gave none.
func setGLU(own map[string]string, c *model.Config, layer int64, hasGate bool, v sweep.Values) error {
	differs := func(p []sweep.Param) bool { return activation.Named(p[0].Value).HasGate() != hasGate }
	switch {
	case !v.Given("activation") || !slices.ContainsFunc(v.Choices("activation").Points, differs):
	case hasGate:
		return errors.New("the experts have a gate, and --activation " + activation.SquaredReLU + " has none")
	default:
		return errors.New("the experts have no gate, so --activation can only be " + activation.SquaredReLU)
	}
	glu, err := c.ExpertGLU(layer, hasGate)
	switch {
	case err != nil && v.Given("activation"):
		return nil
	case err != nil:
		return fmt.Errorf("%w: to run the experts in another form, choose one with `fp4bench moe --activation`", err)
	}
	if glu.Limit != activation.Named(glu.Name).Limit && !v.Given(limitFlag) {
		own[limitFlag] = fmt.Sprint(glu.Limit)
	}
	if glu.HasAlpha() && !v.Given(alphaFlag) {
		own[alphaFlag] = fmt.Sprint(glu.Alpha)
	}
	if v.Given("activation") {
		return nil
	}
	own["activation"] = glu.Name
	return checkGLUFlags(v.With(map[string]string{"activation": glu.Name}))
}
