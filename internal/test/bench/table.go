package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// table collects the results and prints them as Markdown. A row is one kind of
// measurement, and a column is one system or one size of store. Both keep the
// order in which they were first added.
type table struct {
	rows    []string
	columns []string
	// samples has one value for each round.
	samples map[cell][]float64
}

type cell struct{ row, column string }

// add records one sample of the measurement with the given name and unit.
func (t *table) add(name, unit, column string, value float64) {
	row := name + ", " + unit
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}

	if t.samples == nil {
		t.samples = map[cell][]float64{}
	}
	key := cell{row, column}
	t.samples[key] = append(t.samples[key], value)
}

// print writes the table. After the measured columns come the ratios of the first
// column's median to each other column's.
func (t *table) print(out io.Writer) {
	otherColumns := t.columns[min(1, len(t.columns)):]

	header := slices.Concat([]string{"work"}, t.columns)
	for _, column := range otherColumns {
		header = append(header, t.columns[0]+" ÷ "+column)
	}
	printRow(out, header)
	fmt.Fprintf(out, "|%s\n", strings.Repeat("---|", len(header)))

	for _, row := range t.rows {
		texts := []string{row}
		for _, column := range t.columns {
			texts = append(texts, summarize(t.samples[cell{row, column}]))
		}
		firstMedian := median(t.samples[cell{row, t.columns[0]}])
		for _, column := range otherColumns {
			ratio := firstMedian / median(t.samples[cell{row, column}])
			texts = append(texts, fmt.Sprintf("%.3g", ratio))
		}
		printRow(out, texts)
	}
}

func printRow(out io.Writer, texts []string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(texts, " | "))
}

// summarize returns the median of the samples, and their range if there are several.
func summarize(samples []float64) string {
	text := formatNumber(median(samples))
	if len(samples) > 1 {
		text += fmt.Sprintf(" (%s to %s)", formatNumber(slices.Min(samples)), formatNumber(slices.Max(samples)))
	}
	return text
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

// quantile returns the lowest sample that at least the given fraction of the
// samples do not exceed.
func quantile(samples []float64, fraction float64) float64 {
	// Adding a little under 1 rounds up, but lets a product that should be an integer
	// be slightly too large in floating point.
	const roundUp = 0.999999
	sorted := slices.Sorted(slices.Values(samples))
	rank := int(fraction*float64(len(sorted)) + roundUp)
	return sorted[max(0, rank-1)]
}

// formatNumber writes a value of 100 or more as an integer with commas, and a
// smaller one with three significant digits.
func formatNumber(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(value + 0.5))
	}
	return fmt.Sprintf("%.3g", value)
}
