// Package kernels embeds the compiled CUDA modules, so that building fp4bench needs no CUDA toolkit.
// scripts/build-kernels.sh compiles each folder's NAME.cu into built/NAME.fatbin.
package kernels

import "embed"

//go:embed built/*.fatbin
var built embed.FS

// Image is the fatbin of the named module.
func Image(module string) ([]byte, error) { return built.ReadFile("built/" + module + ".fatbin") }
