package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

// bar shows progress on the standard error: in place on a terminal, and as a line
// every ten seconds elsewhere.
type bar struct {
	out      io.Writer
	terminal bool
	drawn    time.Time
}

func newBar() *bar {
	info, err := os.Stderr.Stat()
	return &bar{out: os.Stderr, terminal: err == nil && info.Mode()&os.ModeCharDevice != 0, drawn: time.Now()}
}

func (b *bar) show(stage string, done float64) {
	const width = 30
	done = min(max(done, 0), 1)
	switch since := time.Since(b.drawn); {
	case b.terminal && since > 100*time.Millisecond:
		fmt.Fprintf(b.out, "\r%-9s [%-*s] %3.0f%%", stage, width, strings.Repeat("=", int(done*width)), 100*done)
	case since > 10*time.Second:
		fmt.Fprintf(b.out, "%s %.0f%%\n", stage, 100*done)
	default:
		return
	}
	b.drawn = time.Now()
}

// hear shows a node's "STAGE FRACTION".
func (b *bar) hear(progress string) error {
	stage, fraction, _ := strings.Cut(progress, " ")
	if done, err := strconv.ParseFloat(fraction, 64); err == nil && done >= 0 {
		b.show(plain(stage), done)
	}
	return nil
}

func (b *bar) clear() {
	if b.terminal {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}
