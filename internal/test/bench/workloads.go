package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const keySpace = 1_000_000

// payload stands in every row, as one value does in all that redis-benchmark writes.
var payload = strings.Repeat("ssdbjet", 15)[:100]

// keyName is the form that redis-benchmark gives its keys.
func keyName(i int) string { return fmt.Sprintf("key:%012d", i) }

// pair is a master and its replica, with a connection to each.
type pair struct {
	master, replica     *server
	toMaster, toReplica *client
	marks               int
}

// measure runs all the work once on a new master and replica.
func measure(ctx context.Context, o options, s system, dir string, report func(name, unit string, value float64)) (err error) {
	p := new(pair)
	if p.master, err = s.start(ctx, dir, nil); err != nil {
		return err
	}
	defer p.master.stop()
	if p.toMaster, err = dial(ctx, p.master); err != nil {
		return err
	}
	defer p.toMaster.Close()
	if err := p.fill(o.rows); err != nil {
		return err
	}

	began := time.Now()
	if p.replica, err = s.start(ctx, dir, &p.master.place); err != nil {
		return err
	}
	defer p.replica.stop()
	if p.toReplica, err = dial(ctx, p.replica); err != nil {
		return err
	}
	defer p.toReplica.Close()
	// Each system either copies in key order, or answers nothing until it has all.
	if err := p.toReplica.await(keyName(o.rows-1), payload, 5*time.Millisecond); err != nil {
		return err
	}
	report("COPY", "rows/s", float64(o.rows)/time.Since(began).Seconds())

	for _, w := range works(o.requests) {
		if !o.work.MatchString(w.name) {
			continue
		}
		value, err := w.run(ctx, p)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		report(w.name, w.unit, value)
	}
	if peak, ok := p.master.peakMemory(); ok {
		report("master's peak memory", "MB", peak)
	}
	if peak, ok := p.replica.peakMemory(); ok {
		report("replica's peak memory", "MB", peak)
	}
	return nil
}

func (p *pair) fill(rows int) error {
	for i := 0; i < rows; {
		args := []string{"MSET"}
		for end := min(rows, i+500); i < end; i++ {
			args = append(args, keyName(i), payload)
		}
		if _, err := p.toMaster.do(args...); err != nil {
			return err
		}
	}
	return nil
}

// settle returns once the replica has all that the master has been sent.
func (p *pair) settle(pause time.Duration) error {
	p.marks++
	if _, err := p.toMaster.do("SET", "mark", strconv.Itoa(p.marks)); err != nil {
		return err
	}
	return p.toReplica.await("mark", strconv.Itoa(p.marks), pause)
}

type work struct {
	name, unit string
	run        func(context.Context, *pair) (float64, error)
}

func works(requests int) []work {
	load := func(name string, pipeline int, command ...string) work {
		n := requests
		if pipeline == 1 {
			n /= 2
		} else {
			name = fmt.Sprintf("%s -P %d", name, pipeline)
		}
		return work{name, "requests/s", func(ctx context.Context, p *pair) (float64, error) { return p.load(ctx, n, pipeline, command) }}
	}
	return []work{
		{"write to replica, idle, p99", "ms", func(ctx context.Context, p *pair) (float64, error) { return p.latency(ctx) }},
		{"write to replica, 10,000 writes/s, p99", "ms", func(ctx context.Context, p *pair) (float64, error) { return p.latencyUnderLoad(ctx) }},
		load("SET", 1, "-t", "set"),
		load("SET", 16, "-t", "set"),
		load("GET", 1, "-t", "get"),
		load("GET", 16, "-t", "get"),
		load("HSET", 16, "-t", "hset"),
		load("ZADD", 16, "-t", "zadd"),
		load("LPUSH", 16, "-t", "lpush"),
		load("INCR", 16, "-t", "incr"),
	}
}

// load runs redis-benchmark, and counts the time until the replica has the last write.
func (p *pair) load(ctx context.Context, requests, pipeline int, command []string) (float64, error) {
	args := append([]string{
		"-h", "127.0.0.1", "-p", p.master.port, "-q", "-c", "50", "-d", "100", "-r", strconv.Itoa(keySpace),
		"-n", strconv.Itoa(requests), "-P", strconv.Itoa(pipeline),
	}, command...)
	began := time.Now()
	out, err := exec.CommandContext(ctx, "redis-benchmark", args...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "requests per second") {
		return 0, errors.Join(err, fmt.Errorf("redis-benchmark printed %q", out[max(0, len(out)-300):]))
	}
	if command[1] != "get" {
		err = p.settle(time.Millisecond)
	}
	return float64(requests) / time.Since(began).Seconds(), err
}

// latency times single writes from before they are sent until the replica shows them.
func (p *pair) latency(ctx context.Context) (float64, error) {
	var samples []float64
	for began := time.Now(); len(samples) < 1000 && time.Since(began) < 8*time.Second && ctx.Err() == nil; {
		time.Sleep(2*time.Millisecond + rand.N(2*time.Millisecond))
		sent := time.Now()
		if err := p.settle(50 * time.Microsecond); err != nil {
			return 0, err
		}
		samples = append(samples, time.Since(sent).Seconds()*1000)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return quantile(samples, 0.99), nil
}

func (p *pair) latencyUnderLoad(ctx context.Context) (p99 float64, err error) {
	c, err := dial(ctx, p.master)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	writing, stop := context.WithCancel(ctx)
	var writer errgroup.Group
	writer.Go(func() error {
		for began, sent := time.Now(), 0; writing.Err() == nil; time.Sleep(time.Millisecond) {
			due := int(time.Since(began).Seconds()*10_000) - sent
			for range due {
				c.queue("SET", keyName(rand.N(keySpace)), payload)
			}
			if _, err := c.exchange(due); err != nil {
				return err
			}
			sent += due
		}
		return nil
	})
	p99, err = p.latency(ctx)
	stop()
	return p99, errors.Join(err, writer.Wait(), p.settle(time.Millisecond))
}
