//go:build !cuda

package cuda

import (
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

// Binding names the driver binding in this build.
const Binding = "purego"

type puregoCore struct {
	driverGetVersion func(version *int32) int32
	deviceGetCount   func(count *int32) int32
	deviceGetName    func(name *byte, length, device int32) int32
	deviceTotalMem   func(bytes *int64, device int32) int32
	deviceAttribute  func(value *int32, attribute Attribute, device int32) int32
	retainContext    func(context *uintptr, device int32) int32
	setContext       func(context uintptr) int32
	memGetInfo       func(free, total *int64) int32
	memAlloc         func(p *Pointer, bytes int64) int32
	memFree          func(p Pointer) int32
	copyToDevice     func(dst Pointer, src *byte, bytes int, s Stream) int32
	copyToHost       func(dst *byte, src Pointer, bytes int) int32
	copyOnDevice     func(dst, src Pointer, bytes int64, s Stream) int32
	memset           func(dst Pointer, value byte, bytes int64, s Stream) int32
	moduleLoad       func(m *Module, image *byte) int32
	moduleFunction   func(f *Function, m Module, name string) int32
	moduleGlobal     func(p *Pointer, bytes *int64, m Module, name string) int32
	streamCreate     func(s *Stream, flags uint32) int32
	streamSync       func(s Stream) int32
	eventCreate      func(e *Event, flags uint32) int32
	eventRecord      func(e Event, s Stream) int32
	eventElapsed     func(milliseconds *float32, start, stop Event) int32
}

func newCore(driver dynlib.Library) (Core, error) {
	c := &puregoCore{}
	return c, driver.Bind(dynlib.Symbols{
		"cuDriverGetVersion":       &c.driverGetVersion,
		"cuDeviceGetCount":         &c.deviceGetCount,
		"cuDeviceGetName":          &c.deviceGetName,
		"cuDeviceTotalMem_v2":      &c.deviceTotalMem,
		"cuDeviceGetAttribute":     &c.deviceAttribute,
		"cuDevicePrimaryCtxRetain": &c.retainContext,
		"cuCtxSetCurrent":          &c.setContext,
		"cuMemGetInfo_v2":          &c.memGetInfo,
		"cuMemAlloc_v2":            &c.memAlloc,
		"cuMemFree_v2":             &c.memFree,
		"cuMemcpyHtoDAsync_v2":     &c.copyToDevice,
		"cuMemcpyDtoH_v2":          &c.copyToHost,
		"cuMemcpyDtoDAsync_v2":     &c.copyOnDevice,
		"cuMemsetD8Async":          &c.memset,
		"cuModuleLoadData":         &c.moduleLoad,
		"cuModuleGetFunction":      &c.moduleFunction,
		"cuModuleGetGlobal_v2":     &c.moduleGlobal,
		"cuStreamCreate":           &c.streamCreate,
		"cuStreamSynchronize":      &c.streamSync,
		"cuEventCreate":            &c.eventCreate,
		"cuEventRecord":            &c.eventRecord,
		"cuEventElapsedTime":       &c.eventElapsed,
	})
}

// returned runs a driver call that returns its result through an out parameter.
func returned[T any](name string, call func(*T) int32) (T, error) {
	var value T
	err := check(name, call(&value))
	return value, err
}

func (c *puregoCore) Version() (int, error) {
	version, err := returned("cuDriverGetVersion", c.driverGetVersion)
	return int(version), err
}

func (c *puregoCore) DeviceCount() (int, error) {
	count, err := returned("cuDeviceGetCount", c.deviceGetCount)
	return int(count), err
}

func (c *puregoCore) DeviceName(ordinal int) (string, error) {
	var name [256]byte
	err := check("cuDeviceGetName", c.deviceGetName(&name[0], int32(len(name)-1), int32(ordinal)))
	return goString(&name[0]), err
}

func (c *puregoCore) DeviceMemory(ordinal int) (int64, error) {
	return returned("cuDeviceTotalMem", func(bytes *int64) int32 { return c.deviceTotalMem(bytes, int32(ordinal)) })
}

func (c *puregoCore) DeviceAttribute(ordinal int, attribute Attribute) (int, error) {
	value, err := returned("cuDeviceGetAttribute", func(v *int32) int32 { return c.deviceAttribute(v, attribute, int32(ordinal)) })
	return int(value), err
}

func (c *puregoCore) MakeCurrent(ordinal int) error {
	context, err := returned("cuDevicePrimaryCtxRetain", func(p *uintptr) int32 { return c.retainContext(p, int32(ordinal)) })
	if err != nil {
		return err
	}
	return check("cuCtxSetCurrent", c.setContext(context))
}

func (c *puregoCore) FreeMemory() (int64, error) {
	return returned("cuMemGetInfo", func(free *int64) int32 { return c.memGetInfo(free, new(int64)) })
}

func (c *puregoCore) Alloc(bytes int64) (Pointer, error) {
	return returned("cuMemAlloc", func(p *Pointer) int32 { return c.memAlloc(p, bytes) })
}

func (c *puregoCore) Free(p Pointer) error { return check("cuMemFree", c.memFree(p)) }

func (c *puregoCore) Upload(dst Pointer, src []byte, s Stream) error {
	return check("cuMemcpyHtoDAsync", c.copyToDevice(dst, unsafe.SliceData(src), len(src), s))
}

func (c *puregoCore) Download(dst []byte, src Pointer) error {
	return check("cuMemcpyDtoH", c.copyToHost(unsafe.SliceData(dst), src, len(dst)))
}

func (c *puregoCore) Copy(dst, src Pointer, bytes int64, s Stream) error {
	return check("cuMemcpyDtoDAsync", c.copyOnDevice(dst, src, bytes, s))
}

func (c *puregoCore) Set(dst Pointer, value byte, bytes int64, s Stream) error {
	return check("cuMemsetD8Async", c.memset(dst, value, bytes, s))
}

func (c *puregoCore) LoadModule(image []byte) (Module, error) {
	return returned("cuModuleLoadData", func(m *Module) int32 { return c.moduleLoad(m, unsafe.SliceData(image)) })
}

func (c *puregoCore) Function(m Module, name string) (Function, error) {
	return returned("cuModuleGetFunction "+name, func(f *Function) int32 { return c.moduleFunction(f, m, name) })
}

func (c *puregoCore) Global(m Module, name string) (Pointer, error) {
	return returned("cuModuleGetGlobal "+name, func(p *Pointer) int32 { return c.moduleGlobal(p, nil, m, name) })
}

func (c *puregoCore) NewStream() (Stream, error) {
	return returned("cuStreamCreate", func(s *Stream) int32 { return c.streamCreate(s, 0) })
}

func (c *puregoCore) SyncStream(s Stream) error {
	return check("cuStreamSynchronize", c.streamSync(s))
}

func (c *puregoCore) NewEvent() (Event, error) {
	return returned("cuEventCreate", func(e *Event) int32 { return c.eventCreate(e, 0) })
}

func (c *puregoCore) RecordEvent(e Event, s Stream) error {
	return check("cuEventRecord", c.eventRecord(e, s))
}

func (c *puregoCore) ElapsedMilliseconds(start, stop Event) (float32, error) {
	return returned("cuEventElapsedTime", func(ms *float32) int32 { return c.eventElapsed(ms, start, stop) })
}
