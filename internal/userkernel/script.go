package userkernel

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/fileio/textfile"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
)

// IsPython reports whether the kernel is a .py file, which needs Python and can run on the CPU.
func (k Kernel) IsPython() bool { return k.kind() == script }

// signature is the parameters of run or prepare.
type signature struct {
	Names, Required []string
	// TakesAll is set if the function has **kwargs, and ReadsAll if its body may use them. Otherwise it gets only
	// what it names, so that the other tensors stay out of its peak memory.
	TakesAll, ReadsAll bool
}

func (s *signature) names(name string) bool { return s != nil && slices.Contains(s.Names, name) }
func (s *signature) takes(name string) bool { return s != nil && s.ReadsAll || s.names(name) }

func (s *signature) accepts(name string) bool { return s != nil && s.TakesAll || s.names(name) }

// loadedScript is an imported Python file.
type loadedScript struct {
	loader *Loader
	path   string
	// Prepare is nil where the file has none.
	Run, Prepare *signature

	// prepared caches prepare's results for the current case, keyed by the swept values that it takes.
	prepared map[string]*preparedValues
	// captureFailed is set after a failed CUDA graph capture, which leaves PyTorch unusable for later cases.
	captureFailed bool
}

func (l *Loader) startPython() (err error) {
	if l.host != nil {
		return nil
	}
	host, err := python.Start(l.Python)
	if err != nil {
		return err
	}
	args := python.Args{"gpu": nil, "stream": 0}
	if gpu, onGPU := l.Device.(*device.GPU); onGPU {
		args = python.Args{"gpu": gpu.Info().Index, "stream": gpu.Stream()}
	}
	if err := host.Call("start", args, nil); err != nil {
		return err
	}
	l.host = host
	return nil
}

// compiling makes a call that may JIT-compile or autotune, under CompileLimit.
func (l *Loader) compiling(what, method string, args python.Args, result any) error {
	reason := fmt.Sprintf("%s overran the limit of %v, which --compile-limit sets", what, l.CompileLimit)
	defer time.AfterFunc(l.CompileLimit, func() { l.Overrun(reason) }).Stop()
	return l.host.Call(method, args, result)
}

// CallPython starts the interpreter if need be, and calls its host under CompileLimit. what names the call in a message.
func (l *Loader) CallPython(what, method string, args python.Args, result any) error {
	if err := l.startPython(); err != nil {
		return err
	}
	return l.compiling(what, method, args, result)
}

func (l *Loader) importScript(k Kernel) (*loadedScript, error) {
	path, err := filepath.Abs(k.Path)
	if err != nil {
		return nil, err
	}
	if k.Builtin != "" {
		s := &loadedScript{loader: l, path: k.Builtin + " of " + path, prepared: map[string]*preparedValues{}}
		return s, l.compiling("its import", "load_reference", python.Args{"path": path, "key": s.path, "compiled": k.Builtin == Compiled}, s)
	}
	text := []byte(k.Library.Wrapper)
	if k.isPeer() {
		path = k.Path
	} else if text, err = textfile.Read(k.Path, maxFileMiB); err != nil {
		return nil, err
	}
	s := &loadedScript{loader: l, path: path, prepared: map[string]*preparedValues{}}
	if err := l.compiling("its import", "load", python.Args{"path": path, "source": string(text)}, s); err != nil {
		return nil, err
	}
	for _, sweep := range k.Sweeps {
		inDirective := wholeWord(sweep.Name).MatchString(k.Directives["requires"] + " " + k.Directives[workspace])
		if !inDirective && !s.Run.accepts(sweep.Name) && !s.Prepare.accepts(sweep.Name) {
			return nil, fmt.Errorf("%s is swept, and is no parameter of run or prepare", sweep.Name)
		}
	}
	return s, nil
}

func (s *loadedScript) releaseCase() error {
	if s.captureFailed {
		return errors.New("a capture has failed")
	}
	clear(s.prepared)
	return s.loader.host.Call("release_case", nil, nil)
}
