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

// likenesses say when two launches are the same one, from the surest to the least sure.
var likenesses = []func(a, b result.Launch) bool{
	func(a, b result.Launch) bool { return a == b },
	func(a, b result.Launch) bool { return a.Kernel == b.Kernel && a.Grid == b.Grid },
	func(a, b result.Launch) bool { return a.Kernel == b.Kernel },
}

// launchChanges follows NEW's order, and ends with those that are gone. It is empty if a side has no launches,
// as that means that they were not recorded.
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
	// Where as many kernels came as went, each took another's place.
	if len(unpaired) == len(next)-paired {
		pairBy(func(_, _ result.Launch) bool { return true })
	}
	for _, launch := range unpaired {
		changes = append(changes, LaunchChange{Base: &launch})
	}
	return slices.DeleteFunc(changes, func(c LaunchChange) bool { return c.Base != nil && c.New != nil && *c.Base == *c.New })
}

// usualLaunches are those that most of the runs had, since a trial may pick another configuration in some.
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
