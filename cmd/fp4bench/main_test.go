package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"fp4bench": main})
}

func TestScripts(t *testing.T) {
	driver, gpuErr := cuda.Load()
	nvrtcErr := gpuErr
	if gpuErr == nil {
		version, err := driver.Version()
		benchtest.Must(t, err)
		_, nvrtcErr = cuda.LoadCompiler(version)
	}
	if os.Getenv(benchtest.RequireGPU) != "" {
		benchtest.Must(t, nvrtcErr)
	}
	interpreter, pythonErr := python.Find(t.Context(), "")
	if os.Getenv(python.Setting) != "" {
		benchtest.Must(t, pythonErr)
	}
	hasTriton := pythonErr == nil && exec.CommandContext(t.Context(), interpreter.Executable, "-c", "import triton").Run() == nil
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			for _, name := range []string{
				"LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "FP4BENCH_CUBLASLT", "FP4BENCH_NVRTC",
			} {
				if value, set := os.LookupEnv(name); set {
					env.Setenv(name, value)
				}
			}
			env.Setenv(python.Setting, interpreter.Executable)
			env.Setenv("OMP_NUM_THREADS", "1") // scripts run in parallel, and idle threads spin
			env.Setenv("SHARD", "1/8")
			if benchtest.Full() {
				env.Setenv("SHARD", "1/1")
			}
			env.Setenv("PYTHON_BIN", filepath.Dir(interpreter.Executable))
			root, err := filepath.Abs("../..")
			env.Setenv("ROOT", root)
			return err
		},
		Condition: func(name string) (bool, error) {
			holds, known := map[string]bool{
				"gpu": gpuErr == nil, "nvrtc": nvrtcErr == nil, "purego": cuda.Binding == "purego", "torch": pythonErr == nil, "triton": hasTriton,
				"named-nvrtc": os.Getenv("FP4BENCH_NVRTC") != "",
			}[name]
			if !known {
				return false, errors.New("unknown condition")
			}
			return holds, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "tensors": writeTensors},
	})
}

// exits CODE ARGS... runs fp4bench and demands that exit code, with a short message unless it is 0.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("fp4bench", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	if lines := strings.Count(ts.ReadFile("stderr"), "\n"); code == exitUsage && (lines < 1 || lines > 3) {
		ts.Fatalf("the message has %d lines", lines)
	}
}

// tensors FILE NAME:DTYPE:COUNT... writes a safetensors file.
func writeTensors(ts *testscript.TestScript, _ bool, args []string) {
	var tensors []safetensors.Tensor
	for _, arg := range args[1:] {
		fields := strings.Split(arg, ":")
		count, err := strconv.ParseInt(fields[2], 10, 64)
		ts.Check(err)
		spec := tensor.New(fields[0], tensor.DType(fields[1]), count)
		tensors = append(tensors, safetensors.Tensor{Spec: spec, Data: bytes.NewReader(bytes.Repeat([]byte{0x3f, 0x40, 0xc0}, int(spec.Bytes())))})
	}
	var content bytes.Buffer
	ts.Check(safetensors.Write(&content, tensors))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content.Bytes(), 0o600))
}
