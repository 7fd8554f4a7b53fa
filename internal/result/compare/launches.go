package compare

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
)

// LaunchChange is a launch that differs between the sides. One that was added has no Base, and one that is gone no New.
type LaunchChange struct {
	Base *result.Launch `json:"base,omitempty"`
	New  *result.Launch `json:"new,omitempty"`
}

// likenesses are the rules that pair a launch of BASE with one of NEW, strictest first.
var likenesses = []func(a, b result.Launch) bool{
	func(a, b result.Launch) bool { return a == b },
	func(a, b result.Launch) bool { return a.Kernel == b.Kernel && a.Grid == b.Grid },
	func(a, b result.Launch) bool { return a.Kernel == b.Kernel },
}

// launchChanges lists the differing launches in NEW's order, and then the removed ones. It is empty if either side
// recorded no launches.
func launchChanges(base, next []result.Launch) (changes []LaunchChange) {
	if len(base) == 0 || len(next) == 0 {
		return nil
	}
	for _, launch := range next {
		changes = append(changes, LaunchChange{New: &launch})
	}
	unpaired, paired := slices.Clone(base), 0
	pairBy := func(alike func(a, b result.Launch) bool) {
		for i, change := range changes {
			if change.Base != nil {
				continue
			}
			if at := slices.IndexFunc(unpaired, func(l result.Launch) bool { return alike(l, *change.New) }); at >= 0 {
				changes[i].Base = new(unpaired[at])
				unpaired = slices.Delete(unpaired, at, at+1)
				paired++
			}
		}
	}
	for _, alike := range likenesses {
		pairBy(alike)
	}
	// If as many launches were added as removed, pair them in order as replacements.
	if len(unpaired) == len(next)-paired {
		pairBy(func(_, _ result.Launch) bool { return true })
	}
	for _, launch := range unpaired {
		changes = append(changes, LaunchChange{Base: &launch})
	}
	return slices.DeleteFunc(changes, func(c LaunchChange) bool { return c.Base != nil && c.New != nil && *c.Base == *c.New })
}

// usualLaunches are those that most of the runs had, since autotuning may pick another configuration in some.
func (s side) usualLaunches() (usual []result.Launch) {
	runs, most := s.ok(), 0
	for _, run := range runs {
		alike := 0
		for _, other := range runs {
			if slices.Equal(run.Launches, other.Launches) {
				alike++
			}
		}
		if alike > most && len(run.Launches) > 0 {
			usual, most = run.Launches, alike
		}
	}
	return usual
}
