package workload

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Plan is one configuration of a variant: the memory that it needs, and how to run a pass on it.
// The harness owns all memory, so that it can guard it, rotate copies of it and count it.
type Plan struct {
	Config string
	// Route names the variant that a dispatching variant chose.
	Route    string
	Operands []Operand
	// Run does one pass. On a GPU it only queues work, and may be captured into a graph.
	Run   func(device.Buffers) error
	Check Check
	// TouchedBytes, if set, is what a pass reads and writes of operands that it does not use whole.
	TouchedBytes int64
	// Source goes into the row, in place of the variant's, if it has a hash or a precision.
	Source result.Source

	// The rest is for users' kernels.

	Claims Claims
	// Swept says that the plan is part of a sweep, which drops a plan that does not compile or fit.
	Swept bool
	// Unfit, if set, says why a swept plan cannot run. It is an Unsupported where the kernel itself rules it out.
	Unfit error
	// OwnBytes, if set, is the memory that the kernel has so far allocated for itself.
	OwnBytes func() int64
	// Prepare, if set, returns the final Operands, for a kernel whose prepared sizes are known only after it has
	// run. It reads the problem's inputs, and allocates the prepared sources with alloc.
	Prepare func(inputs device.Buffers, alloc func(source string, bytes int64) (device.Buffer, error)) ([]Operand, error)
	// Framework, if set, is what Run goes through.
	Framework Framework
}

// Framework is a runtime, such as PyTorch, that compiles at the first call and allocates for itself.
type Framework interface {
	// WarmUp runs passes until compiling and tuning are over. They may leave anything in the operands.
	WarmUp(device.Buffers) (notes []string, err error)
	// Memory runs a pass. It gives the bytes that the kernel keeps between passes, and the most that a pass adds.
	Memory(device.Buffers) (kept, temporary int64, err error)
	// Collect moves the outputs that passes have returned into their operands, outside the timing. It must not
	// enter the framework, where the user's code could run.
	Collect() error
	// Capture is a device.Capturer.
	Capture(work func() error) (device.Captured, error)
}

// Passes holds the inputs and outputs of consecutive passes of a plan.
type Passes struct {
	Count int64
	// Data is that of the synth.Passes that were drawn.
	Data string
	// Sources holds the problem's untouched memory, with the activations of these passes.
	Sources device.Buffers
	// Outputs has a piece for each pass.
	Outputs map[string]device.Pieces
	// Operands holds all that a pass ran on, where it ran alone and was not timed.
	Operands device.Buffers
}

// Check judges every output of every pass.
type Check func(Passes) (Verdict, error)

// Role is what a pass may do with an operand.
type Role int

// Outputs and workspaces start as NaN, so that nothing can rely on their content.
const (
	Input     Role = iota // starts as the source of its name, and must not change
	Output                // is written
	InPlace               // starts as Source, and is written
	Workspace             // holds anything
)

// Operand is one buffer of a plan.
type Operand struct {
	Name  string
	Role  Role
	Bytes int64
	// Source is the input that an Input or InPlace operand starts as.
	Source string
	// Prepare derives Source from the problem's inputs, once a case and outside the timing.
	// Its buffers are those inputs and Source itself. It is nil where Source is one of the inputs.
	Prepare func(device.Buffers) error
	// PerPass says that Prepare derives Source from the activations, once for each pass.
	PerPass bool
	// Padding is how many of an Output's Bytes lie past the problem's tensor. They may hold anything.
	Padding int64
}

// Padded is an output with so many more bytes.
func (o Operand) Padded(bytes int64) Operand {
	o.Bytes, o.Padding = o.Bytes+bytes, o.Padding+bytes
	return o
}

// Reads makes operands of a problem's inputs.
func Reads(inputs ...tensor.Spec) []Operand {
	operands := make([]Operand, len(inputs))
	for i, input := range inputs {
		operands[i] = Operand{Name: input.Name, Role: Input, Bytes: input.Bytes(), Source: input.Name}
	}
	return operands
}

// Writes makes an operand of a problem's output.
func Writes(output tensor.Spec) Operand {
	return Operand{Name: output.Name, Role: Output, Bytes: output.Bytes()}
}

// Overwrites makes one operand, named for the output, that starts as the input.
func Overwrites(input, output tensor.Spec) Operand {
	return Operand{Name: output.Name, Role: InPlace, Bytes: input.Bytes(), Source: input.Name}
}

// Scratch makes a workspace, or no operand at all for 0 bytes.
func Scratch(name string, bytes int64) []Operand {
	if bytes == 0 {
		return nil
	}
	return []Operand{{Name: name, Role: Workspace, Bytes: bytes}}
}

// Prepared makes a read-only operand, such as repacked weights. Plans that give one name share it.
func Prepared(name string, bytes int64, prepare func(device.Buffers) error) Operand {
	return Operand{Name: name, Role: Input, Bytes: bytes, Source: name, Prepare: prepare}
}

// Verdict is the outcome of a check.
type Verdict struct {
	// Fault says what is wrong. It is empty when the check held.
	Fault string
	// Pooled says that the fault shows only together with earlier passes.
	Pooled bool
	// Imprecise says that the outputs pass only a looser precision than the kernel states, and which.
	Imprecise string
	// Outputs counts those that Metrics describes.
	Outputs int64
	// Pass is the first that has the fault, counted from 0 among those checked.
	Pass int64
	// Metrics holds figures worth saving, by name. Notes holds findings that are no fault.
	Metrics map[string]float64
	Notes   []string
}
