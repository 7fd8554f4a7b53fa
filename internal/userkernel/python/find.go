package python

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Setting is the environment variable that names the interpreter where no flag does.
const Setting = "FP4BENCH_PYTHON"

const (
	defaultCommand = "python3"
	choose         = "activate an environment with PyTorch, or name its interpreter with --python"
)

// Interpreter is a Python with PyTorch that another program can embed.
type Interpreter struct {
	Executable, Library string
}

// probe runs in any Python 3, and imports nothing slow. It tries base_prefix first, as a relocated Python's LIBDIR is wrong.
const probe = `
import importlib.util, json, os, sys, sysconfig
sys.path.remove("") if "" in sys.path else None
name = "libpython%s.so.1.0" % sysconfig.get_config_var("LDVERSION")
folders = [os.path.join(sys.base_prefix, "lib"), sysconfig.get_config_var("LIBDIR") or ""]
found = [os.path.join(folder, name) for folder in folders if os.path.exists(os.path.join(folder, name))]
print("\n" + json.dumps({
    "Executable": sys.executable, "Library": found[0] if found else "",
    "Major": sys.version_info[0], "Minor": sys.version_info[1], "HasTorch": bool(importlib.util.find_spec("torch")),
}))
`

// lastLine is a probe's answer. A start-up hook may print before it.
func lastLine(output []byte) []byte {
	output = bytes.TrimSpace(output)
	return output[bytes.LastIndexByte(output, '\n')+1:]
}

// Find probes the named interpreter, or else $FP4BENCH_PYTHON, or else python3 on PATH.
func Find(ctx context.Context, named string) (Interpreter, error) {
	command := cmp.Or(named, os.Getenv(Setting), defaultCommand)
	output, err := exec.CommandContext(ctx, command, "-c", probe).Output()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return Interpreter{}, fmt.Errorf("a .py file needs Python, and %s cannot be started (%w)\n%s", command, errors.Unwrap(err), choose)
	}
	var found struct {
		Interpreter
		Major, Minor int
		HasTorch     bool
	}
	if err := json.Unmarshal(lastLine(output), &found); err != nil {
		return Interpreter{}, fmt.Errorf("%s is not a working Python 3\n%s", command, choose)
	}
	const oldestMinor = 10
	switch version := fmt.Sprintf("%d.%d", found.Major, found.Minor); {
	case found.Minor < oldestMinor:
		return Interpreter{}, fmt.Errorf("%s is Python %s, and a .py file needs 3.%d or later", found.Executable, version, oldestMinor)
	case !found.HasTorch:
		return Interpreter{}, fmt.Errorf("a .py file needs PyTorch, which %s does not have\n%s", found.Executable, choose)
	case found.Library == "":
		return Interpreter{}, fmt.Errorf("%s has no shared libpython, which a .py file needs\n"+
			"install libpython%s (apt) or libpython (conda), or build Python with --enable-shared", found.Executable, version)
	}
	return found.Interpreter, nil
}
