package main

import (
	"fmt"
	"html"
	"io"
	"strings"
)

// The chart is two by two panels, in SVG units.
const (
	panelWidth, panelHeight = 430, 170
	top, left               = 44, 16
	nameWidth, barWidth     = 118, 220
	barPitch                = 21
)

// drawChart shows every variant of the headline cases as a share of the floor's speed.
func drawChart(w io.Writer, m measured) error {
	var svg strings.Builder
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
	}
	svg.WriteString(fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#24292f">`,
		2*panelWidth+left, 2*panelHeight+top-10) + "\n" + `<rect width="100%" height="100%" rx="6" fill="#fff"/>` + "\n")
	text(left, 24, `font-size="14"`, "Speed as a share of the floor's, on an "+m["cast"].Device.Name+". A full bar is the memory bound.")
	for i, h := range m.headlines() {
		x, y := left+i%2*panelWidth, top+i/2*panelHeight
		text(x, y+14, `font-weight="bold"`, h.workload+": "+h.title)
		for _, row := range h.rows {
			colour := "#8c959f"
			if row.Variant == "tuned" {
				colour = "#1a7f37"
			}
			y += barPitch
			text(x+nameWidth-8, y+15, `text-anchor="end"`, row.Variant)
			const bar = `<rect x="%d" y="%d" width="%.1f" height="15" fill="%s"/>` + "\n"
			fmt.Fprintf(&svg, bar+bar, x+nameWidth, y+3, float64(barWidth), "#eaeef2", x+nameWidth, y+3, barWidth*min(share(row), 1), colour)
			text(x+nameWidth+barWidth+6, y+15, `fill="#57606a"`, micros(row)+" µs")
		}
	}
	_, err := io.WriteString(w, svg.String()+"</svg>\n")
	return err
}
