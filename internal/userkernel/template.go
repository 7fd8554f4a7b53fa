package userkernel

import "embed"

//go:embed templates/*.cu templates/*.py
var templates embed.FS

// Languages lists the templates' languages, the default first.
var Languages = []string{"cuda", "triton", "torch"}

// Template is a short, working kernel for a workload.
func Template(workload, language string) ([]byte, error) {
	if language == Languages[0] {
		return templates.ReadFile("templates/" + workload + source)
	}
	return templates.ReadFile("templates/" + workload + "_" + language + script)
}
