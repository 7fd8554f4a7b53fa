package cuda

import (
	"runtime"
	"unsafe"
)

// LoadUserModule is LoadModule for a user's kernel. It also returns the JIT compiler's error log.
func (*Driver) LoadUserModule(image []byte) (m Module, log string, err error) {
	const errorLog, errorLogBytes = 5, 6
	text := make([]byte, 16<<10)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&text[0])
	options, values := [2]int32{errorLog, errorLogBytes}, [2]uintptr{uintptr(unsafe.Pointer(&text[0])), uintptr(len(text) - 1)}
	err = check("cuModuleLoadDataEx", cuModuleLoadDataEx(&m, &append(image, 0)[0], 2, &options, &values))
	return m, goString(&text[0]), err
}
