package checkpoint

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
)

// routingBias may be stored under the experts' module, as well as under the router's.
const routingBias = "e_score_correction_bias"

var (
	// inputTensors do not affect a layer's weights. findActivations accounts for those of a quantised layer.
	inputTensors = strings.Fields(`input_scale input_global_scale input_zero_point input_scale_ub activation_scale`)
	// cacheTensors quantise the KV cache, and so mean something else in an FFN.
	cacheTensors = strings.Fields(`output_scale q_scale k_scale v_scale kv_scale k_bias v_bias`)
	// routingTensors apply after a router's logits.
	routingTensors = []string{routingBias, "expert_bias", "tid2eid", "global_scale"}
)

// tensorsWith lists the tensors whose names have a prefix.
func (c *Checkpoint) tensorsWith(prefix string) []string {
	names := c.tensorNames()
	first, _ := slices.BinarySearch(names, prefix)
	end := first
	for end < len(names) && strings.HasPrefix(names[end], prefix) {
		end++
	}
	return names[first:end:end]
}

// accountForTensors sets unapplied if the module has a tensor that its layout does not use, or if the whole checkpoint
// cannot be read.
func (d *describer) accountForTensors() {
	owner := strings.TrimSuffix(d.module, ".base_layer") // PEFT keeps a layer's adapters beside it
	d.tensorNames = d.c.tensorsWith(owner + ".")
	if !strings.HasPrefix(d.codes.Name, d.module+".") { // a bare parameter, as in down_proj and down_proj_bias
		d.tensorNames = slices.Concat(d.tensorNames, d.c.tensorsWith(owner+"_"), []string{d.codes.Name})
	}
	var unknown []string
	for _, name := range d.tensorNames {
		if slices.Contains(d.taken, name) {
			continue
		}
		leaf := name[len(owner)+1:]
		if !d.isHarmless(leaf) {
			unknown = append(unknown, leaf)
		}
	}
	if d.scalesChannels() {
		unknown = append(unknown, d.inputScale.Name[len(owner)+1:])
	}
	d.unapplied = cmp.Or(d.c.quantization.Err(), d.c.unapplied)
	switch {
	case unknown != nil && d.unapplied != nil:
		d.unapplied = fmt.Errorf("%w, and %w", errUnapplied(unknown...), d.unapplied)
	case unknown != nil:
		d.unapplied = errUnapplied(unknown...)
	}
}

func (d *describer) isHarmless(leaf string) bool {
	switch model.NewLinear(d.module, 0, 0).Role {
	case model.FFN, model.Shared, model.Expert:
		return slices.Contains(inputTensors, leaf)
	case model.Router:
		return slices.Contains(inputTensors, leaf) || slices.Contains(routingTensors, leaf)
	}
	return slices.Contains(inputTensors, leaf) || slices.Contains(cacheTensors, leaf)
}

// accountForBlock refuses a tensor under an FFN or an MoE layer that belongs to none of its projections, such as a norm
// before down_proj, or a parameter of the activation.
func (c *Checkpoint) accountForBlock(name string, projections []*Layer) error {
	owned := map[string]bool{}
	for _, l := range projections {
		for _, tensor := range l.tensorNames {
			owned[tensor] = true
		}
	}
	for _, tensor := range c.tensorsWith(name + ".") {
		if !owned[tensor] && tensor[len(name)+1:] != routingBias {
			return c.errorIn(name, errUnapplied(tensor[len(name)+1:]))
		}
	}
	return nil
}

func errUnapplied(tensors ...string) error {
	const shown = 5
	return fmt.Errorf("it has tensors that may change its output, and that fp4bench does not apply: %.120q", tensors[:min(len(tensors), shown)])
}

// checkNoAdapter refuses a folder in which transformers would load a PEFT adapter on top of the weights.
func checkNoAdapter(folder string) error {
	const name = "adapter_config.json"
	if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
		return fmt.Errorf("the folder has %s, and fp4bench does not apply adapters: merge it, or move it out", name)
	}
	return nil
}
