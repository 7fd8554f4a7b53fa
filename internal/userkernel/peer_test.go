package userkernel_test

import (
	"regexp"
	"testing"

	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/peers"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func TestEveryWrapperIsAWholeKernelOfItsWorkload(t *testing.T) {
	sharedImport := regexp.MustCompile(`from (unpacking|tinygemm|humming_layer) `)
	for _, p := range peers.Known {
		for name := range p.Summaries {
			w, err := registry.Find(name)
			if err != nil {
				t.Fatal(err)
			}
			kernels, err := userkernel.Peers([]string{p.Name}, []string{name})
			if err == nil {
				_, err = userkernel.Join(w, kernels)
			}
			if err != nil || len(kernels) != 1 || sharedImport.MatchString(p.Wrapper(name)) {
				t.Errorf("%s: %v, in\n%s", p.File(name), err, p.Wrapper(name))
			}
		}
	}
}
