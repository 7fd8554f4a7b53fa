package userkernel

import "embed"

//go:embed templates/*.cu
var templates embed.FS

// Template is a short kernel for a workload that runs as it is.
func Template(workload string) ([]byte, error) {
	return templates.ReadFile("templates/" + workload + source)
}
