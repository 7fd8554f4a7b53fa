// Package gate runs the suites of two git revisions alternately on one device, and compares them. It works in
// temporary checkouts, and writes nothing to the user's repository.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
)

const maxRepeats = 1000

// Options say what to run. Paths are as the user typed them, from the current folder.
type Options struct {
	Base, New string
	// Cases is the cases file. With a Tool it may be empty, for that tool's default suite.
	Cases string
	// Build is a shell command, or empty.
	Build string
	// Tool is the fp4bench that runs the suites. A relative path is within each checkout, and "" means this program.
	Tool    string
	Repeats int
	// SuiteFlags are passed on to every suite. They include Shard's flag, if it is set.
	SuiteFlags []string
	Shard      *result.Shard
	Compare    compare.Options
	// Out is the folder for the runs and the verdict, or empty.
	Out     string
	Reports Reports

	// Inputs lists the files and include folders that the cases in a file read.
	Inputs func(casesFile string) ([]string, error)
	// Log takes the progress, and what the builds and suites print.
	Log    io.Writer
	Notice func(string)
}

// Reports render the verdict's files.
type Reports struct {
	Markdown, HTML func(io.Writer, *compare.Comparison) error
	// NoVerdict writes the summary of a gate that failed with these messages.
	NoVerdict func(w io.Writer, messages string) error
}

// check refuses bad options before anything is built.
func (o Options) check() error {
	switch {
	case o.Cases == "" && o.Tool == "":
		return errors.New("gate needs --cases FILE, whose lines are like `gemv --shape 4096x4096 --kernel mine.cu`")
	case o.Repeats < 1 || o.Repeats > maxRepeats:
		return fmt.Errorf("--repeats %d: give a count from 1 to %d", o.Repeats, maxRepeats)
	case o.Tool != "" && o.isPartial():
		return errors.New("--shard cannot be used with --tool, as two builds of fp4bench may split the cases differently")
	}
	return nil
}

// isPartial reports whether this gate runs only some of the cases.
func (o Options) isPartial() bool { return o.Shard != nil && o.Shard.Count > 1 }

// Run checks out, builds, times and compares both revisions. A failed build or suite gives a *StepError.
func Run(ctx context.Context, options Options) (*compare.Comparison, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	g, err := open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer g.close()
	if err := g.claimOut(); err != nil {
		return nil, err
	}
	c, err := g.compare(ctx)
	// Shards share Out, so none of them writes a verdict there.
	if g.Out == "" || g.Shard != nil || ctx.Err() != nil {
		return c, err
	}
	if err != nil {
		return nil, errors.Join(err, g.saveNoVerdict(err))
	}
	return c, g.saveVerdict(c)
}

func (g *gate) compare(ctx context.Context) (*compare.Comparison, error) {
	if err := g.checkOut(ctx); err != nil {
		return nil, err
	}
	if err := g.supplyCases(); err != nil {
		return nil, err
	}
	if err := g.build(ctx); err != nil {
		return nil, err
	}
	if err := g.findTools(); err != nil {
		return nil, err
	}
	if err := g.checkCases(); err != nil {
		return nil, err
	}
	runs, err := g.measure(ctx)
	if err != nil {
		return nil, err
	}
	if err := g.saveRuns(runs); err != nil {
		return nil, err
	}
	g.Compare.OneShard = g.isPartial()
	c, err := compare.Files(runs[0], runs[1], g.Compare)
	if err == nil && g.isPartial() {
		c.Notices = append(c.Notices, fmt.Sprintf("this is shard %s alone: the gate's verdict is `fp4bench compare` of all the shards", g.Shard))
	}
	return c, err
}
