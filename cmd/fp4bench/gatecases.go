package main

import (
	"slices"
	"strings"
)

// inputsOf lists the files and include folders that the cases in a file read.
func inputsOf(casesFile string, cpu bool) (paths []string, err error) {
	requests, err := readRequests(casesFile, cpu)
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		paths = append(paths, request.Case.Files()...)
	}
	for _, kernel := range kernelsOf(requests...) {
		paths = append(paths, kernel.Files()...)
		for _, option := range kernel.Options {
			if folder, includes := strings.CutPrefix(option, "-I"); includes {
				paths = append(paths, folder)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths))), nil
}
