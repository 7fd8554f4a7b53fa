package cuda

import "github.com/fp4bench/fp4bench/kernels/manifest"

// ParameterSizes lists the size in bytes of each kernel parameter. Drivers before CUDA 12.4 cannot tell.
func (f Function) ParameterSizes() (sizes []int64, known bool) {
	if cuFuncGetParamInfo == nil {
		return nil, false
	}
	for {
		var offset, size int64
		status := cuFuncGetParamInfo(f, int64(len(sizes)), &offset, &size)
		if status != 0 {
			return sizes, true
		}
		sizes = append(sizes, size)
	}
}

// Symbol is the kernel's mangled name. It is empty on drivers before CUDA 12.3.
func (f Function) Symbol() string {
	if cuFuncGetName == nil {
		return ""
	}
	var name *byte
	if status := cuFuncGetName(&name, f); status != 0 {
		return ""
	}
	return goString(name)
}

// Resources returns the kernel's registers and static shared memory. localBytes is its local memory per thread.
func (f Function) Resources() (takes manifest.Resources, localBytes int64, err error) {
	const staticShared, local, registers = 1, 3, 4
	for attribute, into := range map[int32]*int64{staticShared: &takes.StaticSharedBytes, local: &localBytes, registers: &takes.Registers} {
		var value int32
		if err := check("cuFuncGetAttribute", cuFuncGetAttribute(&value, attribute, f)); err != nil {
			return takes, 0, err
		}
		*into = int64(value)
	}
	return takes, localBytes, nil
}
