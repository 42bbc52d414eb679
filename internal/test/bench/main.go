// Bench runs the same work in turn on ssdbjet, on SSDB if SSDB_SERVER names its
// binary, and on Redis with AOF, each as a master with one replica process. It
// prints medians and ratios as Markdown. docs/benchmarks.md has the method.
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

type options struct {
	rounds, rows, requests int
	work, systems          *regexp.Regexp
	scale                  []int
}

func main() {
	o := options{work: regexp.MustCompile(""), systems: regexp.MustCompile("")}
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile(text)
			return err
		}
	}
	flag.IntVar(&o.rounds, "rounds", 3, "how often to run each system")
	flag.IntVar(&o.rows, "rows", 700_000, "the rows that the master holds when the replica starts")
	flag.IntVar(&o.requests, "requests", 400_000, "the requests in a pipelined run; others make half as many")
	flag.Func("work", "run only the work whose name matches this `pattern`", pattern(&o.work))
	flag.Func("systems", "run only the systems whose name matches this `pattern`", pattern(&o.systems))
	flag.Func("scale", "instead, time ssdbjet's COPY at these numbers of `rows`, such as 1000000,10000000", func(text string) error {
		for field := range strings.SplitSeq(text, ",") {
			rows, err := strconv.Atoi(field)
			o.scale = append(o.scale, rows)
			if err != nil {
				return err
			}
		}
		return nil
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if _, err := exec.LookPath("redis-benchmark"); err != nil {
		return errors.New("install Redis 7: redis-benchmark makes the load")
	}
	dir, err := os.MkdirTemp("", "ssdbjet-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "ssdbjet")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/ssdbjet/ssdbjet/cmd/ssdbjet").CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build ssdbjet; run this in its checkout: %s", out)
	}
	if o.scale != nil {
		return runScale(ctx, o, ssdbjet(binary), dir)
	}
	systems := []system{ssdbjet(binary), redis()}
	if server := os.Getenv("SSDB_SERVER"); server != "" {
		systems = slices.Insert(systems, 1, ssdb(server))
	}
	systems = slices.DeleteFunc(systems, func(s system) bool { return !o.systems.MatchString(s.name) })
	var results table
	for round := range o.rounds {
		for _, s := range systems {
			err := measure(ctx, o, s, dir, func(name, unit string, value float64) {
				fmt.Fprintf(os.Stderr, "round %d, %s, %s: %s %s\n", round+1, s.name, name, figure(value), unit)
				results.add(name, unit, s.name, value)
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	results.print(os.Stdout)
	return nil
}

// runScale shows how COPY's speed and memory change with the size of the store.
func runScale(ctx context.Context, o options, s system, dir string) error {
	var results table
	o.work = regexp.MustCompile("^$")
	for range o.rounds {
		for _, o.rows = range o.scale {
			err := measure(ctx, o, s, dir, func(name, unit string, value float64) { results.add(name, unit, fmt.Sprint(o.rows, " rows"), value) })
			if err != nil {
				return err
			}
		}
	}
	results.print(os.Stdout)
	return nil
}
