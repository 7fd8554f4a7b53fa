//go:build cuda

package cuda

import (
	"reflect"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

// Binding names the driver binding in this build.
const Binding = "gorgonia.org/cu"

type gorgoniaCore struct{}

func newCore(dynlib.Library) (Core, error) { return gorgoniaCore{}, nil }

// handle converts between our handles and cu's, which are structs around one private pointer. The calls in shared.go
// need the raw value.
func handle[To, From any](from From) To { return *(*To)(unsafe.Pointer(&from)) }

// translate recovers the driver's result code from cu's private error type.
func translate(call string, err error) error {
	if value := reflect.ValueOf(err); value.CanInt() {
		return check(call, int32(value.Int()))
	}
	return err
}

func (gorgoniaCore) Version() (int, error) { return cu.Version(), nil }

func (gorgoniaCore) DeviceCount() (int, error) {
	count, err := cu.NumDevices()
	return count, translate("cuDeviceGetCount", err)
}

func (gorgoniaCore) DeviceName(ordinal int) (string, error) {
	name, err := cu.Device(ordinal).Name()
	return name, translate("cuDeviceGetName", err)
}

func (gorgoniaCore) DeviceMemory(ordinal int) (int64, error) {
	bytes, err := cu.Device(ordinal).TotalMem()
	return bytes, translate("cuDeviceTotalMem", err)
}

func (gorgoniaCore) DeviceAttribute(ordinal int, attribute Attribute) (int, error) {
	value, err := cu.Device(ordinal).Attribute(cu.DeviceAttribute(attribute))
	return value, translate("cuDeviceGetAttribute", err)
}

func (gorgoniaCore) MakeCurrent(ordinal int) error {
	context, err := cu.Device(ordinal).RetainPrimaryCtx()
	if err != nil {
		return translate("cuDevicePrimaryCtxRetain", err)
	}
	return translate("cuCtxSetCurrent", cu.SetCurrentContext(context))
}

func (gorgoniaCore) FreeMemory() (int64, error) {
	free, _, err := cu.MemInfo()
	return free, translate("cuMemGetInfo", err)
}

func (gorgoniaCore) Alloc(bytes int64) (Pointer, error) {
	p, err := cu.MemAlloc(bytes)
	return Pointer(p), translate("cuMemAlloc", err)
}

func (gorgoniaCore) Free(p Pointer) error {
	return translate("cuMemFree", cu.MemFree(cu.DevicePtr(p)))
}

func (gorgoniaCore) Upload(dst Pointer, src []byte, s Stream) error {
	return translate("cuMemcpyHtoDAsync", cu.MemcpyHtoDAsync(cu.DevicePtr(dst), unsafe.Pointer(unsafe.SliceData(src)), int64(len(src)), handle[cu.Stream](s)))
}

func (gorgoniaCore) Download(dst []byte, src Pointer) error {
	return translate("cuMemcpyDtoH", cu.MemcpyDtoH(unsafe.Pointer(unsafe.SliceData(dst)), cu.DevicePtr(src), int64(len(dst))))
}

func (gorgoniaCore) Copy(dst, src Pointer, bytes int64, s Stream) error {
	return translate("cuMemcpyDtoDAsync", cu.MemcpyDtoDAsync(cu.DevicePtr(dst), cu.DevicePtr(src), bytes, handle[cu.Stream](s)))
}

func (gorgoniaCore) Set(dst Pointer, value byte, bytes int64, s Stream) error {
	return translate("cuMemsetD8Async", cu.MemsetD8Async(cu.DevicePtr(dst), value, bytes, handle[cu.Stream](s)))
}

func (gorgoniaCore) LoadModule(image []byte) (Module, error) {
	m, err := cu.LoadData(string(image))
	return handle[Module](m), translate("cuModuleLoadData", err)
}

func (gorgoniaCore) Function(m Module, name string) (Function, error) {
	f, err := handle[cu.Module](m).Function(name)
	return handle[Function](f), translate("cuModuleGetFunction "+name, err)
}

func (gorgoniaCore) Global(m Module, name string) (Pointer, error) {
	p, _, err := handle[cu.Module](m).Global(name)
	return Pointer(p), translate("cuModuleGetGlobal "+name, err)
}

func (gorgoniaCore) NewStream() (Stream, error) {
	s, err := cu.MakeStream(cu.DefaultStream)
	return handle[Stream](s), translate("cuStreamCreate", err)
}

func (gorgoniaCore) SyncStream(s Stream) error {
	return translate("cuStreamSynchronize", handle[cu.Stream](s).Synchronize())
}

func (gorgoniaCore) NewEvent() (Event, error) {
	e, err := cu.MakeEvent(cu.DefaultEvent)
	return handle[Event](e), translate("cuEventCreate", err)
}

func (gorgoniaCore) RecordEvent(e Event, s Stream) error {
	return translate("cuEventRecord", handle[cu.Event](e).Record(handle[cu.Stream](s)))
}

func (gorgoniaCore) ElapsedMilliseconds(start, stop Event) (float32, error) {
	milliseconds, err := handle[cu.Event](start).Elapsed(handle[cu.Event](stop))
	return float32(milliseconds), translate("cuEventElapsedTime", err)
}
