package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// table holds the samples of each kind of work on each system.
type table struct {
	rows, columns []string
	samples       map[[2]string][]float64
}

func (t *table) add(name, unit, column string, value float64) {
	row := name + ", " + unit
	if t.samples == nil {
		t.samples = map[[2]string][]float64{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.samples[[2]string{row, column}] = append(t.samples[[2]string{row, column}], value)
}

// quantile returns the lowest sample that a share q of them do not exceed.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, int(q*float64(len(sorted))+0.999999)-1)]
}

func figure(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(value + 0.5))
	}
	return fmt.Sprintf("%.3g", value)
}

// print gives each median with its range, and the first column over each other.
func (t *table) print(out io.Writer) {
	header := slices.Concat([]string{"work"}, t.columns)
	for _, column := range t.columns[min(1, len(t.columns)):] {
		header = append(header, t.columns[0]+" ÷ "+column)
	}
	fmt.Fprintf(out, "| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range t.rows {
		cells := []string{row}
		ratios := []string{}
		for i, column := range t.columns {
			samples := t.samples[[2]string{row, column}]
			median := quantile(samples, 0.5)
			cells = append(cells, figure(median))
			if len(samples) > 1 {
				cells[i+1] += fmt.Sprintf(" (%s to %s)", figure(slices.Min(samples)), figure(slices.Max(samples)))
			}
			if i > 0 {
				ratios = append(ratios, fmt.Sprintf("%.3g", quantile(t.samples[[2]string{row, t.columns[0]}], 0.5)/median))
			}
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(append(cells, ratios...), " | "))
	}
}
