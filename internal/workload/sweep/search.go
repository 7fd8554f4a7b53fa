package sweep

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Search finds edge cases for a kernel that supports only some sizes.
type Search struct {
	// Kinds lists each combination of the parameters that are not sizes, special data included.
	// A kind's own sizes are only placeholders.
	Kinds func() []Case
	// More, if set, gives further kinds that follow from one, for a kernel that asks for them.
	More func(kind Case, r Requirement) []Case
	// Otherwise, if set, gives the kinds to try in place of one that has no case.
	Otherwise func(kind Case) []Case
	// Targets gives the sizes to approach for a kind: the smallest, ragged ones, several rows, a long K.
	Targets func(kind Case) []map[string]int64
	// Validate refuses a case that the workload does not have.
	Validate func(Case) error
}

// Requirement is what a kernel demands of a case.
type Requirement struct {
	// Unmet counts the conditions that a case fails.
	Unmet func(Case) int
	// Numbers are the constants in the conditions, which sizes may have to equal or be multiples of.
	Numbers []int64
	// Mentions reports whether the conditions use a name.
	Mentions func(name string) bool
	// Excludes, if set, reports that a kind fails the conditions at any size, which saves the search.
	Excludes func(kind Case) bool
}

// largestSought bounds a size that no condition names.
const largestSought = 1 << 16

// Find gives, for each kind and target, the nearest cases that meet the requirement, if it finds any.
func (s Search) Find(r Requirement) (found []Case) {
	seen := map[string]bool{}
	add := func(kind Case) (started bool) {
		if r.Excludes != nil && r.Excludes(kind) {
			return false
		}
		start := kind
		for _, target := range s.Targets(kind) {
			if !started {
				start, started = s.anyCase(kind, target, r)
			}
			if !started {
				break
			}
			near := s.approach(start, target, r)
			for _, c := range []Case{near, s.atBounds(near, target, r)} {
				if !seen[c.String()] {
					seen[c.String()] = true
					found = append(found, c)
				}
			}
		}
		return started
	}
	kinds := s.Kinds()
	if s.More != nil {
		for _, kind := range kinds {
			kinds = append(kinds, s.More(kind, r)...)
		}
	}
	for _, kind := range kinds {
		if !add(kind) && s.Otherwise != nil {
			for _, other := range s.Otherwise(kind) {
				add(other)
			}
		}
	}
	return found
}

func (s Search) unmet(c Case, r Requirement) int {
	if s.Validate(c) != nil {
		return r.Unmet(c) + 1
	}
	return r.Unmet(c)
}

// anyCase first moves one size at a time. Where conditions tie sizes together, as a list of shapes does, it
// then tries every combination of the numbers that they name.
func (s Search) anyCase(kind Case, target map[string]int64, r Requirement) (_ Case, found bool) {
	c := s.approach(kind, target, r)
	if s.unmet(c, r) == 0 {
		return c, true
	}
	const mostCombined = 16
	numbers := r.Numbers[:min(len(r.Numbers), mostCombined)]
	combinations := []Case{c}
	for _, name := range slices.Sorted(maps.Keys(target)) {
		for _, earlier := range combinations {
			for _, number := range numbers {
				combinations = append(combinations, earlier.With(name, number))
			}
		}
	}
	i := slices.IndexFunc(combinations, func(c Case) bool { return s.unmet(c, r) == 0 })
	return combinations[max(i, 0)], i >= 0
}

// approach gives each size in turn the value nearest its target among those that leave the fewest conditions
// unmet. It makes two sweeps, because changing one size can unblock another.
func (s Search) approach(c Case, target map[string]int64, r Requirement) Case {
	for _, name := range slices.Repeat(slices.Sorted(maps.Keys(target)), 2) {
		best, fewest := c, math.MaxInt
		for _, size := range candidates(target[name], append([]int64{c.Int(name)}, r.Numbers...)) {
			tried := c.With(name, size)
			if unmet := s.unmet(tried, r); unmet < fewest {
				best, fewest = tried, unmet
			}
			if fewest == 0 {
				break
			}
		}
		c = best
	}
	return c
}

// atBounds raises each size that is capped below its target to that cap. The cap is often a kernel's full tile,
// which approach avoids because it prefers ragged sizes.
func (s Search) atBounds(c Case, target map[string]int64, r Requirement) Case {
	for _, name := range slices.Sorted(maps.Keys(target)) {
		if most, bounded := s.boundOf(c, name, target[name], r); bounded {
			c = c.With(name, most)
		}
	}
	return c
}

// boundOf is the cap on one size of a case, if it is below the target.
func (s Search) boundOf(c Case, name string, target int64, r Requirement) (most int64, bounded bool) {
	most = c.Int(name)
	if most >= target {
		return 0, false
	}
	for _, size := range candidates(target, r.Numbers) {
		if size <= most || s.unmet(c.With(name, size), r) > 0 {
			continue
		}
		if size >= target {
			return 0, false
		}
		most = size
	}
	return most, true
}

// roundnessCost is the distance, as a logarithm, that each factor of two adds to a size.
const roundnessCost = 0.25

// candidates are sizes in the order of their nearness to a target. Round ones count as further away, so that
// a size that must be a multiple of one tile is ragged for every larger tile.
func candidates(target int64, numbers []int64) []int64 {
	units := slices.Clone(numbers)
	for power := int64(1); power <= largestSought; power *= 2 {
		units = append(units, power)
		for _, number := range numbers {
			if number <= largestSought/power {
				units = append(units, number*power)
			}
		}
	}
	sizes := []int64{target}
	for _, unit := range units {
		multiple := tensor.CeilDiv(target, unit) | 1
		sizes = append(sizes, unit, unit-1, unit+1, multiple*unit, (multiple-2)*unit)
	}
	sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size < 1 })
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	distance := make(map[int64]float64, len(sizes))
	for _, size := range sizes {
		distance[size] = math.Abs(math.Log(float64(size)/float64(target))) + roundnessCost*float64(bits.TrailingZeros64(uint64(size)))
	}
	distance[target] = 0
	slices.SortFunc(sizes, func(a, b int64) int { return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(a, b)) })
	return sizes
}
