package verify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/suite"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/variants/cast"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selectOnCPU(o Options) suite.Selection { return must(must(NewPlan(o)).Select(device.NewCPU())) }

// pickyKernel is a cast kernel that takes no edge case.
func pickyKernel(t *testing.T) userkernel.Kernel {
	path := filepath.Join(t.TempDir(), "picky.py")
	if err := os.WriteFile(path, []byte("# fp4bench workload: cast\n# fp4bench requires: size % 7919 == 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(userkernel.Read(path, nil))
}

func TestAKernelSelectsItsWorkloadAndGetsCasesThatItTakes(t *testing.T) {
	s := selectOnCPU(Options{Variants: []string{"tuned"}, Kernels: []userkernel.Kernel{pickyKernel(t)}})
	edges := len(cast.Workload.EdgeCases(false))
	if len(s.Whole) <= edges {
		t.Fatalf("%d cases, of which %d are edge cases", len(s.Whole), edges)
	}
	for i, request := range s.Whole {
		want := []string{"tuned", "picky"}
		if i >= edges {
			want = want[1:]
		}
		var got []string
		for _, v := range request.Variants {
			got = append(got, v.Name)
		}
		if request.Workload.Name != "cast" || !slices.Equal(got, want) || i >= edges && request.Case.Int("size")%7919 != 0 {
			t.Errorf("case %d has the rows %q", i, suite.RowNames(request))
		}
	}
}

func TestShardsHoldEveryRowOnceAndRepeat(t *testing.T) {
	o := Options{Workloads: []string{"cast", "ffn"}, Kernels: []userkernel.Kernel{pickyKernel(t)}}
	whole := selectOnCPU(o).Whole
	want := slices.Sorted(slices.Values(suite.RowNames(whole...)))
	for _, count := range []int{1, 3, len(whole) + 1} {
		var rows []string
		for index := 1; index <= count; index++ {
			o.Shard = result.Shard{Index: index, Count: count}
			own := suite.RowNames(selectOnCPU(o).Requests()...)
			if again := suite.RowNames(selectOnCPU(o).Requests()...); !slices.Equal(own, again) {
				t.Errorf("shard %s differs between two selections", o.Shard)
			}
			rows = append(rows, own...)
		}
		if slices.Sort(rows); !slices.Equal(rows, want) {
			t.Errorf("%d shards hold %d rows in place of these %d", count, len(rows), len(want))
		}
	}
}

func TestShardsOfAllWorkloadsCostAboutTheSame(t *testing.T) {
	const count = 8
	loads := make([]int64, count)
	for i := range loads {
		for _, request := range selectOnCPU(Options{Shard: result.Shard{Index: i + 1, Count: count}}).Requests() {
			loads[i] += must(cost(request))
		}
	}
	if least := slices.Min(loads); least == 0 || slices.Max(loads) > least+least/20 {
		t.Errorf("the shards cost %v", loads)
	}
}

func TestAKernelOfAWorkloadThatIsNotNamedIsRefused(t *testing.T) {
	_, err := NewPlan(Options{Workloads: []string{"gemv"}, Kernels: []userkernel.Kernel{pickyKernel(t)}})
	if err == nil || !strings.Contains(err.Error(), "its workload is cast") {
		t.Errorf("got %v", err)
	}
}
