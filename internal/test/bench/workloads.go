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

// This file defines the workloads, which measure replication latency and throughput.

const (
	// keySpace is the number of keys from which a random request chooses.
	keySpace = 1_000_000
	// benchmarkClients is the number of connections that redis-benchmark opens.
	benchmarkClients    = 50
	catchUpPollInterval = time.Millisecond

	// A latency workload ends at whichever of these two limits it reaches first.
	maxLatencySamples  = 1000
	maxLatencyDuration = 8 * time.Second
	// The pause before each latency sample is random, from one to two times this.
	minSamplePause      = 2 * time.Millisecond
	latencyPollInterval = 50 * time.Microsecond

	backgroundWritesPerSecond = 10_000
)

// A workload produces one row of the table of results.
type workload struct {
	name string
	unit string
	run  func(context.Context, *serverPair) (float64, error)
}

// workloads returns all workloads in the order in which they run. requests is the
// number of requests in a pipelined throughput workload.
func workloads(requests int) []workload {
	return []workload{
		{name: "write to replica, idle, p99", unit: "ms", run: measureLatency},
		{name: "write to replica, 10,000 writes/s, p99", unit: "ms", run: measureLatencyUnderLoad},
		throughputWorkload("SET", 1, requests/2),
		throughputWorkload("SET", 16, requests),
		throughputWorkload("GET", 1, requests/2),
		throughputWorkload("GET", 16, requests),
		throughputWorkload("HSET", 16, requests),
		throughputWorkload("ZADD", 16, requests),
		throughputWorkload("LPUSH", 16, requests),
		throughputWorkload("INCR", 16, requests),
	}
}

func throughputWorkload(command string, pipelineDepth, requests int) workload {
	name := command
	if pipelineDepth > 1 {
		name = fmt.Sprintf("%s -P %d", command, pipelineDepth)
	}
	run := func(ctx context.Context, pair *serverPair) (float64, error) {
		return measureThroughput(ctx, pair, command, pipelineDepth, requests)
	}
	return workload{name: name, unit: "requests/s", run: run}
}

// measureThroughput runs redis-benchmark on the master, and returns the requests per
// second. For a command that writes, the time runs until the replica has the last write.
func measureThroughput(ctx context.Context, pair *serverPair, command string, depth, requests int) (float64, error) {
	args := []string{
		"-h", "127.0.0.1",
		"-p", pair.master.port,
		"-q",
		"-c", strconv.Itoa(benchmarkClients),
		"-d", strconv.Itoa(valueSize),
		"-r", strconv.Itoa(keySpace),
		"-n", strconv.Itoa(requests),
		"-P", strconv.Itoa(depth),
		"-t", strings.ToLower(command),
	}

	start := time.Now()
	out, err := exec.CommandContext(ctx, "redis-benchmark", args...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "requests per second") {
		const maxShown = 300
		tail := out[max(0, len(out)-maxShown):]
		return 0, errors.Join(err, fmt.Errorf("redis-benchmark printed %q", tail))
	}
	if command != "GET" {
		err = pair.replicateMarker(catchUpPollInterval)
	}
	return float64(requests) / time.Since(start).Seconds(), err
}

// measureLatency times single writes, from just before each is sent until the
// replica shows it. It returns the 99th percentile in milliseconds.
func measureLatency(ctx context.Context, pair *serverPair) (float64, error) {
	var samples []float64
	start := time.Now()
	for len(samples) < maxLatencySamples && time.Since(start) < maxLatencyDuration && ctx.Err() == nil {
		time.Sleep(minSamplePause + rand.N(minSamplePause))
		sentAt := time.Now()
		if err := pair.replicateMarker(latencyPollInterval); err != nil {
			return 0, err
		}
		samples = append(samples, time.Since(sentAt).Seconds()*1000)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return quantile(samples, 0.99), nil
}

// measureLatencyUnderLoad is measureLatency while another client writes at a steady rate.
func measureLatencyUnderLoad(ctx context.Context, pair *serverPair) (float64, error) {
	loadClient, err := dial(ctx, pair.master)
	if err != nil {
		return 0, err
	}
	defer loadClient.Close()

	loadCtx, stopLoad := context.WithCancel(ctx)
	var load errgroup.Group
	load.Go(func() error { return writeSteadily(loadCtx, loadClient) })

	p99, latencyErr := measureLatency(ctx, pair)
	stopLoad()
	loadErr := load.Wait()
	// The next workload must start with a replica that has caught up.
	catchUpErr := pair.replicateMarker(catchUpPollInterval)
	return p99, errors.Join(latencyErr, loadErr, catchUpErr)
}

// writeSteadily sets random keys at backgroundWritesPerSecond until ctx ends. About
// once a millisecond it sends all the writes that have become due, so a slow reply
// does not lower the rate.
func writeSteadily(ctx context.Context, c *client) error {
	start := time.Now()
	sent := 0
	for ctx.Err() == nil {
		due := int(time.Since(start).Seconds()*backgroundWritesPerSecond) - sent
		for range due {
			c.queue("SET", keyName(rand.N(keySpace)), payload)
		}
		if _, err := c.exchange(due); err != nil {
			return err
		}
		sent += due
		time.Sleep(time.Millisecond)
	}
	return nil
}
