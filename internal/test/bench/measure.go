package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file runs one round on one system: it fills a master, times the COPY to a
// new replica, runs the workloads, and reads both servers' peak memory.

const (
	valueSize        = 100
	rowsPerMSET      = 500
	copyPollInterval = 5 * time.Millisecond

	// markerKey is the key whose arrival shows that the replica has caught up.
	markerKey = "mark"
)

// payload is the value of every row. redis-benchmark also writes a single value
// to all its keys.
var payload = strings.Repeat("ssdbjet", 15)[:valueSize]

// keyName returns the key with the given number, as redis-benchmark names it.
func keyName(i int) string { return fmt.Sprintf("key:%012d", i) }

// reportFunc receives one measurement.
type reportFunc func(name, unit string, value float64)

// serverPair is a master and its replica, with a connection to each.
type serverPair struct {
	master        *server
	replica       *server
	masterClient  *client
	replicaClient *client
	// lastMarker is the last value that was written to markerKey.
	lastMarker int
}

// measure takes every measurement once, on a new master and replica.
func measure(ctx context.Context, opts options, sys system, dir string, report reportFunc) (err error) {
	pair := new(serverPair)
	pair.master, err = sys.start(ctx, dir, nil)
	if err != nil {
		return err
	}
	defer pair.master.stop()
	pair.masterClient, err = dial(ctx, pair.master)
	if err != nil {
		return err
	}
	defer pair.masterClient.Close()
	if err := pair.fillMaster(opts.rows); err != nil {
		return err
	}

	// The time of the COPY includes the start of the replica's process.
	copyStart := time.Now()
	pair.replica, err = sys.start(ctx, dir, &pair.master.location)
	if err != nil {
		return err
	}
	defer pair.replica.stop()
	pair.replicaClient, err = dial(ctx, pair.replica)
	if err != nil {
		return err
	}
	defer pair.replicaClient.Close()
	// Each system either copies in key order, or answers no read until it has every
	// row. So the COPY is complete once the last key can be read.
	if err := pair.replicaClient.waitForValue(keyName(opts.rows-1), payload, copyPollInterval); err != nil {
		return err
	}
	report("COPY", "rows/s", float64(opts.rows)/time.Since(copyStart).Seconds())

	if err := pair.runWorkloads(ctx, opts, report); err != nil {
		return err
	}
	if peak, ok := pair.master.peakMemory(); ok {
		report("master's peak memory", "MB", peak)
	}
	if peak, ok := pair.replica.peakMemory(); ok {
		report("replica's peak memory", "MB", peak)
	}
	return nil
}

func (p *serverPair) fillMaster(rows int) error {
	for first := 0; first < rows; first += rowsPerMSET {
		args := []string{"MSET"}
		for i := first; i < min(first+rowsPerMSET, rows); i++ {
			args = append(args, keyName(i), payload)
		}
		if _, err := p.masterClient.do(args...); err != nil {
			return err
		}
	}
	return nil
}

func (p *serverPair) runWorkloads(ctx context.Context, opts options, report reportFunc) error {
	for _, w := range workloads(opts.requests) {
		if !opts.workloadFilter.MatchString(w.name) {
			continue
		}
		value, err := w.run(ctx, p)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		report(w.name, w.unit, value)
	}
	return nil
}

// replicateMarker writes a new value of markerKey to the master, and waits until
// the replica shows it. Writes replicate in order, so the replica then has all
// earlier writes too.
func (p *serverPair) replicateMarker(pollInterval time.Duration) error {
	p.lastMarker++
	marker := strconv.Itoa(p.lastMarker)
	if _, err := p.masterClient.do("SET", markerKey, marker); err != nil {
		return err
	}
	return p.replicaClient.waitForValue(markerKey, marker, pollInterval)
}
