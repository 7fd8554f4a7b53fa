package main

import (
	"errors"
	"fmt"
	"strings"
)

// h200Tables has the layers by their rows, after the other cases beside their baselines.
func h200Tables(m measured) (string, error) {
	if card := m["h200"].Device.Name; !strings.Contains(card, "H200") {
		return "", fmt.Errorf("h200.json was measured on an %s: remove it, and run this table on an H200", card)
	}
	var layers, others rows
	for _, row := range m.rows("h200") {
		if row.Params["layer"] != "" {
			layers = append(layers, row)
		} else {
			others = append(others, row)
		}
	}
	first, err := others.table("Workload", "`{workload}`", baseline, tuned)
	second, secondErr := layers.table("Layer", "`{workload}` {layer} {formats}", each("*", "rows", microsAndShare, "1", "16")...)
	return first + "\n" + second, errors.Join(err, secondErr)
}
