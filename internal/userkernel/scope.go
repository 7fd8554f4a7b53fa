package userkernel

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// scope evaluates a kernel's directives for one case and one configuration. It keeps the first error.
type scope struct {
	Kernel
	swept settings
	// isOnly keeps a peer's one configuration from being shown as a sweep.
	isOnly bool
	names  exprNames
	err    error
}

// scopes returns a scope for each configuration.
func (k Kernel) scopes(problem workload.Problem, c sweep.Case, dev result.Device) (scopes []*scope) {
	capability, _ := strconv.ParseInt(strings.ReplaceAll(dev.Capability, ".", ""), 10, 64) // 0 on the CPU
	names := exprNames{"sms": int64(dev.Processors), "compute_capability": capability, "data": ""}
	for _, p := range c.Params {
		names[strings.ReplaceAll(p.Name, "-", "_")] = numberOrWord(p.Value)
	}
	if derived, ok := problem.(workload.WithDerivedNames); ok {
		maps.Copy(names, derived.Derived())
	}
	if recipe := k.Directives["recipe"]; recipe != "" {
		names["recipe"] = recipe
	}
	for _, swept := range combine(k.Sweeps) {
		s := &scope{Kernel: k, swept: swept, names: maps.Clone(names)}
		for _, each := range swept {
			isTensor := func(spec tensor.Spec) bool { return spec.Name == each.name }
			if names[each.name] != nil || slices.ContainsFunc(slices.Concat(problem.Inputs(), problem.Outputs()), isTensor) {
				s.fail("sweep", fmt.Errorf("%s is one of the case's own names: give the sweep another", each.name))
			}
			s.names[each.name] = numberOrWord(each.value)
		}
		scopes = append(scopes, s)
	}
	return scopes
}

func numberOrWord(text string) any {
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return number
	}
	return text
}

func (s *scope) fail(key string, err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("%s: %w", key, err)
	}
}

// applies reports whether all of the kernel's requirements hold.
func (s *scope) applies() bool {
	for _, condition := range s.list("requires") {
		holds, err := s.names.Bool(condition)
		s.fail("requires", err)
		if !holds {
			return false
		}
	}
	return true
}

// mayApply is also true if `requires` fails to evaluate, so that the row fails with that error and is not skipped.
func (s *scope) mayApply() bool {
	applies := s.applies()
	return applies || s.err != nil
}

// numbers evaluates a directive's integers. The i-th must lie in [least, limits[i]], and defaults to least.
func (s *scope) numbers(key string, least int64, limits ...int64) []int64 {
	numbers := slices.Repeat([]int64{least}, len(limits))
	for i, e := range s.list(key) {
		number, err := s.names.Int(e)
		if err == nil && (number < least || number > limits[i]) {
			err = fmt.Errorf("%d is outside %d to %d", number, least, limits[i])
		}
		s.fail(key, err)
		if err == nil {
			numbers[i] = number
		}
	}
	return numbers
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// entry is the entry point, with each {name} replaced by its value.
func (s *scope) entry() string {
	return placeholder.ReplaceAllStringFunc(s.Directives["entry"], func(braced string) string {
		value, known := s.names[strings.Trim(braced, "{}")]
		if !known {
			s.fail("entry", fmt.Errorf("this case has no %s", braced))
		}
		return strings.ReplaceAll(fmt.Sprint(value), "-", "_")
	})
}

// argument is a buffer's name, or else a number.
type argument struct {
	buffer string
	number int64
	// isFloat says that number holds the bits of an f32.
	isFloat bool
}

// arguments evaluates an argument list. tensors maps names to buffers, and shadows the case's variables.
func (s *scope) arguments(key string, tensors map[string]string) (args []argument) {
	for _, e := range s.list(key) {
		name := bareName(e)
		if buffer, isTensor := tensors[name]; isTensor {
			args = append(args, argument{buffer: buffer})
			continue
		}
		if value, isFloat := s.names[name].(float32); isFloat {
			args = append(args, argument{number: int64(math.Float32bits(value)), isFloat: true})
			continue
		}
		number, err := s.names.Int(e)
		if _, known := s.names[name]; name != "" && !known && len(tensors) > 0 {
			err = fmt.Errorf("%w, and the tensors %s", err, strings.Join(slices.Sorted(maps.Keys(tensors)), ", "))
		}
		s.fail(key, err)
		args = append(args, argument{number: number})
	}
	return args
}

func buffersOf(args []argument) (names []string) {
	for _, arg := range args {
		names = append(names, arg.buffer)
	}
	return names
}

// words encodes each argument as a 64-bit kernel parameter.
func words(args []argument, buffers device.Buffers) []uint64 {
	all := make([]uint64, len(args))
	for i, arg := range args {
		all[i] = uint64(arg.number)
		if arg.buffer != "" {
			all[i] = uint64(buffers[arg.buffer].Pointer())
		}
	}
	return all
}
