// Bench compares ssdbjet with Redis (with AOF), and with SSDB if SSDB_SERVER names
// its binary. It runs each system in turn as a master with one replica, gives all
// the same workloads, and prints the medians and their ratios as a Markdown table.
//
// docs/reference/benchmarks.md describes the method. Start reading the code at
// measure, in measure.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// options holds the command's flags. parseFlags describes each.
type options struct {
	rounds         int
	rows           int
	requests       int
	workloadFilter *regexp.Regexp
	systemFilter   *regexp.Regexp
	scaleRows      []int
}

func main() {
	opts := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	matchAll := regexp.MustCompile("")
	opts := options{workloadFilter: matchAll, systemFilter: matchAll}
	parsePattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile(text)
			return err
		}
	}
	parseScale := func(text string) error {
		for field := range strings.SplitSeq(text, ",") {
			rows, err := strconv.Atoi(field)
			if err != nil {
				return err
			}
			opts.scaleRows = append(opts.scaleRows, rows)
		}
		return nil
	}

	flag.IntVar(&opts.rounds, "rounds", 3, "how often to run each system")
	flag.IntVar(&opts.rows, "rows", 700_000, "the rows that the master holds when the replica starts")
	flag.IntVar(&opts.requests, "requests", 400_000, "the requests in a pipelined run; others make half as many")
	flag.Func("work", "run only the work whose name matches this `pattern`", parsePattern(&opts.workloadFilter))
	flag.Func("systems", "run only the systems whose name matches this `pattern`", parsePattern(&opts.systemFilter))
	flag.Func("scale", "instead, time ssdbjet's COPY at these numbers of `rows`, such as 1000000,10000000", parseScale)
	flag.Parse()
	return opts
}

func run(ctx context.Context, opts options) error {
	if _, err := exec.LookPath("redis-benchmark"); err != nil {
		return errors.New("install Redis 7: redis-benchmark makes the load")
	}
	dir, err := os.MkdirTemp("", "ssdbjet-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	binary := filepath.Join(dir, "ssdbjet")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/ssdbjet/ssdbjet/cmd/ssdbjet")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build ssdbjet; run this in its checkout: %s", out)
	}

	if opts.scaleRows != nil {
		return compareSizes(ctx, opts, ssdbjetSystem(binary), dir)
	}
	return compareSystems(ctx, opts, selectSystems(binary, opts.systemFilter), dir)
}

// selectSystems returns the available systems whose name matches filter, in the
// order of the table's columns.
func selectSystems(ssdbjetBinary string, filter *regexp.Regexp) []system {
	systems := []system{ssdbjetSystem(ssdbjetBinary)}
	if ssdbBinary := os.Getenv("SSDB_SERVER"); ssdbBinary != "" {
		systems = append(systems, ssdbSystem(ssdbBinary))
	}
	systems = append(systems, redisSystem())
	return slices.DeleteFunc(systems, func(sys system) bool { return !filter.MatchString(sys.name) })
}

// compareSystems prints a table with a column for each system. The systems take
// turns in every round, so that a change in the machine's speed affects them alike.
func compareSystems(ctx context.Context, opts options, systems []system, dir string) error {
	var results table
	for round := 1; round <= opts.rounds; round++ {
		for _, sys := range systems {
			report := func(name, unit string, value float64) {
				fmt.Fprintf(os.Stderr, "round %d, %s, %s: %s %s\n", round, sys.name, name, formatNumber(value), unit)
				results.add(name, unit, sys.name, value)
			}
			if err := measure(ctx, opts, sys, dir, report); err != nil {
				return fmt.Errorf("%s: %w", sys.name, err)
			}
		}
	}
	results.print(os.Stdout)
	return nil
}

// compareSizes prints a table with a column for each size of store. It shows how
// the speed and the memory of a COPY change with the number of rows.
func compareSizes(ctx context.Context, opts options, sys system, dir string) error {
	// This matches no workload, so only the COPY is measured.
	opts.workloadFilter = regexp.MustCompile("^$")

	var results table
	for range opts.rounds {
		for _, rows := range opts.scaleRows {
			opts.rows = rows
			report := func(name, unit string, value float64) {
				results.add(name, unit, fmt.Sprint(rows, " rows"), value)
			}
			if err := measure(ctx, opts, sys, dir, report); err != nil {
				return err
			}
		}
	}
	results.print(os.Stdout)
	return nil
}
