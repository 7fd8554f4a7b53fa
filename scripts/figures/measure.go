package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
)

// measurement is a command that prints a result file. The manual shows it as it is written here.
type measurement struct{ name, command string }

const (
	gemvShapes    = " --dtype bf16 --shape 4096x4096,4096x14336,8192x8192,8192x28672,8192x1280,4096x1024,14336x512"
	quantisedGemv = "fp4bench gemv --variant tuned --dtype bf16 --batch 1,16,64,128,256,1024,4096 --runs 30 --shape "
	w4a8          = quantisedGemv + "4096x14336 --symmetric yes --act-quant fp8-token"
	slowedCast    = "fp4bench cast --variant tuned --kernel scripts/figures/slowed.cu"
)

var measurements = slices.Concat([]measurement{
	{"cast", "fp4bench cast"},
	{"cast-large", "fp4bench cast --size 8.44e9 --runs 5"},
	{"gemv-baselines", "fp4bench gemv --batch 1,16 --shape 4096x4096,8192x28672"},
	{"gemv", "fp4bench gemv --variant tuned --batch 1,16,64" + gemvShapes},
	{"gemv-prefill", "fp4bench gemv --variant dense,tuned --batch 256,1024" + gemvShapes},
	{"gemv-formats", "fp4bench gemv --variant tuned --batch 1,16,64 --shape 8192x28672 --weights int2,int8,nvfp4,mxfp4"},
	{"ffn", "fp4bench ffn --m 8,16 --stage gate-up,full"},
	{"ffn-rows", "fp4bench ffn --m 1,4,5,16,17,64 --variant unfused,fused"},
	{"ffn-many", "fp4bench ffn --m 64,256,1024 --variant cublaslt-fused,tuned"},
	{"w8a8-block", quantisedGemv + "4096x4096,4096x14336 --weights fp8 --act-quant fp8-block"},
	{"w8a8-channel", quantisedGemv + "4096x14336 --weights fp8-channel --act-quant fp8-token"},
	{"w8a8-int8", quantisedGemv + "4096x14336 --weights int8 --symmetric yes --group-size -1 --act-quant int8-token"},
	{"w4a8", w4a8},
	{"w4a8-rounded", w4a8 + " --precision 8bit-weights"},
	{"quantize", "fp4bench quantize --scheme nvfp4,mxfp4,e2m1 --amax given,compute"},
	{"h200", "fp4bench suite --cases scripts/figures/h200.txt"},
	{"pytorch", "python3 scripts/figures/pytorch.py fp4bench"},
	{"decode", "python3 scripts/figures/decode.py"},
	{"cast-published", "fp4bench cast --preset published --runs 50"},
	{"unslowed", slowedCast},
	{"slowed", slowedCast + " -D SLOWED"},
}, suiteRuns, peerRuns)

var suiteRuns = func() (runs []measurement) {
	for i := range 10 {
		runs = append(runs, measurement{fmt.Sprint("suite-", i), "fp4bench suite"})
	}
	return runs
}()

func namesOf(some []measurement) (names []string) {
	for _, m := range some {
		names = append(names, m.name)
	}
	return names
}

func measurementsNamed(names []string) []measurement {
	return slices.DeleteFunc(slices.Clone(measurements), func(m measurement) bool { return !slices.Contains(names, m.name) })
}

// measurer tries each measurement once, however many tables need it.
type measurer struct {
	tool, folder string
	failed       map[string]error
}

func (r measurer) path(m measurement) string { return filepath.Join(r.folder, m.name+".json") }

func isSaved(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (r measurer) measure(wanted []measurement) (measured, error) {
	untried := slices.DeleteFunc(slices.Clone(wanted), func(m measurement) bool { return isSaved(r.path(m)) || r.failed[m.name] != nil })
	if err := compilePeers(r.tool, untried); err != nil {
		return nil, err
	}
	all := measured{}
	for _, m := range wanted {
		if err := r.failed[m.name]; err != nil {
			return nil, err
		}
		file, err := m.result(r.tool, r.path(m))
		if err != nil {
			r.failed[m.name] = fmt.Errorf("%s: %w", m.command, err)
			return nil, r.failed[m.name]
		}
		all[m.name] = file
	}
	return all, nil
}

func (m measurement) result(tool, path string) (*result.File, error) {
	if !isSaved(path) {
		if err := m.take(tool, path); err != nil {
			return nil, err
		}
	}
	files, err := result.Load(path)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// take saves the result only if every row ran, so that no table gets a gap. The peers' table shows their verdicts instead.
func (m measurement) take(tool, path string) error {
	args := strings.Fields(m.command)
	if args[0] == "fp4bench" {
		args = append(args, "--device", "cuda", "--format", "json")
	}
	if i := slices.Index(args, "fp4bench"); i >= 0 {
		args[i] = tool
	}
	var output bytes.Buffer
	cmd, start := exec.CommandContext(context.Background(), args[0], args[1:]...), time.Now()
	cmd.Stdout, cmd.Stderr = &output, os.Stderr
	if err := cmd.Run(); err != nil && (!m.hasPeers() || cmd.ProcessState.ExitCode() != 1) {
		return err
	}
	file, err := result.Parse(output.Bytes())
	if err != nil {
		return err
	}
	for _, row := range file.Results {
		if row.Status != result.OK && row.LibraryVersion == "" {
			return fmt.Errorf("%s is %s: %s", row.Name(), row.Status, row.Reason)
		}
	}
	fmt.Fprintf(os.Stderr, "%s took %.1f s\n", m.name, time.Since(start).Seconds())
	return os.WriteFile(path, output.Bytes(), 0o666)
}
