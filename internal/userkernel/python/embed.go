// Package python embeds the user's Python in this process, so that PyTorch works on the harness's own memory and
// stream. The Python side is in host/, and the two sides exchange JSON.
package python

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

//go:embed host/*.py
var hostFiles embed.FS

// hostModules is in dependency order. The last one serves the calls.
var hostModules = []string{
	"fp4bench_start", "fp4bench_tensors", "fp4bench_devices", "fp4bench_script", "fp4bench_passes",
	"fp4bench_definition", "fp4bench_errors", "fp4bench_case", "fp4bench_custom", "fp4bench_host",
}

// object is a PyObject pointer. It is 0 where a call has raised.
type object uintptr

// preConfig has room for the PyPreConfig of any version.
type preConfig [64]int32

// status is PyStatus. Its kind is a C int, which is 0 for success.
type status struct{ kind, _, _, _ uintptr }

// Host is the embedded interpreter. Use it only from the goroutine that started it, which holds the GIL.
type Host struct {
	initPreConfig  func(*preConfig)
	preInitialize  func(*preConfig) status
	decodeLocale   func(text string, size uintptr) uintptr
	setProgramName func(wide uintptr)
	initialize     func(signalHandlers int32)
	compile        func(source, filename string, start int32) object
	execModule     func(name string, code object) object
	attribute      func(o object, name string) object
	newString      func(text string) object
	newTuple       func(size int) object
	// setItem steals the reference to item.
	setItem    func(tuple object, index int, item object) int32
	call       func(function, arguments object) object
	text       func(o object) string
	release    func(o object)
	printError func()

	serve object
}

// Start can be called once in a process. It imports PyTorch, which takes seconds.
func Start(interpreter Interpreter) (*Host, error) {
	library, err := dynlib.OpenGlobal(interpreter.Library)
	if err != nil {
		return nil, fmt.Errorf("libpython does not load: %w", err)
	}
	h := &Host{}
	err = library.Bind(dynlib.Symbols{
		"PyPreConfig_InitPythonConfig": &h.initPreConfig, "Py_PreInitialize": &h.preInitialize,
		"Py_DecodeLocale": &h.decodeLocale, "Py_SetProgramName": &h.setProgramName, "Py_InitializeEx": &h.initialize,
		"Py_CompileString": &h.compile, "PyImport_ExecCodeModule": &h.execModule, "PyObject_GetAttrString": &h.attribute,
		"PyUnicode_FromString": &h.newString, "PyUnicode_AsUTF8": &h.text,
		"PyTuple_New": &h.newTuple, "PyTuple_SetItem": &h.setItem, "PyObject_CallObject": &h.call,
		"Py_DecRef": &h.release, "PyErr_Print": &h.printError,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", interpreter.Library, err)
	}
	runtime.LockOSThread()
	// Pre-initialising picks the text encoding as the python command does. The program name locates the venv.
	var config preConfig
	h.initPreConfig(&config)
	if outcome := h.preInitialize(&config); int32(outcome.kind) != 0 {
		return nil, fmt.Errorf("%s cannot start: check PYTHONUTF8, PYTHONMALLOC and the locale", interpreter.Executable)
	}
	h.setProgramName(h.decodeLocale(interpreter.Executable, 0))
	h.initialize(0)
	var module object
	for _, name := range hostModules {
		module, err = h.importModule(name)
		if err != nil {
			return nil, err
		}
	}
	h.serve = h.attribute(module, "serve")
	return h, nil
}

func (h *Host) importModule(name string) (object, error) {
	const fileInput = 257
	source, err := hostFiles.ReadFile("host/" + name + ".py")
	if err != nil {
		return 0, err
	}
	var module object
	if code := h.compile(string(source), "<"+name+">", fileInput); code != 0 {
		module = h.execModule(name, code)
	}
	if module == 0 {
		h.printError()
		return 0, errors.New("PyTorch does not import: its traceback is on stderr")
	}
	return module, nil
}

// Args are a call's keyword arguments.
type Args = map[string]any

// Call runs a method of the class Host in host/fp4bench_host.py, and decodes what it returns into result, which may be nil.
func (h *Host) Call(method string, args Args, result any) error {
	request, err := json.Marshal(Args{"method": method, "args": args})
	if err != nil {
		return err
	}
	arguments := h.newTuple(1)
	defer h.release(arguments)
	h.setItem(arguments, 0, h.newString(string(request)))
	returned := h.call(h.serve, arguments)
	if returned == 0 {
		h.printError()
		return errors.New("an exception has no description: its traceback is on stderr")
	}
	defer h.release(returned)
	return decodeReply([]byte(h.text(returned)), result)
}

func decodeReply(text []byte, result any) error {
	reply := struct {
		Value any
		Error string
	}{Value: result}
	if err := json.Unmarshal(text, &reply); err != nil {
		return err
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}
