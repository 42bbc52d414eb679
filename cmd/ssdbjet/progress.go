package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

// progressBar shows progress on the standard error: in place on a terminal, and as a line
// every ten seconds elsewhere.
type progressBar struct {
	out       io.Writer
	terminal  bool
	lastDrawn time.Time
}

func newProgressBar() *progressBar {
	info, err := os.Stderr.Stat()
	isTerminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	return &progressBar{out: os.Stderr, terminal: isTerminal, lastDrawn: time.Now()}
}

// show draws the bar, unless it was drawn a moment ago. done runs from 0 to 1.
func (b *progressBar) show(stage string, done float64) {
	const width = 30
	done = min(max(done, 0), 1)
	since := time.Since(b.lastDrawn)
	switch {
	case b.terminal && since > 100*time.Millisecond:
		fmt.Fprintf(b.out, "\r%-9s [%-*s] %3.0f%%", stage, width, strings.Repeat("=", int(done*width)), 100*done)
	case since > 10*time.Second:
		fmt.Fprintf(b.out, "%s %.0f%%\n", stage, 100*done)
	default:
		return
	}
	b.lastDrawn = time.Now()
}

// showPacket shows a progress packet from a node, which has the form "STAGE FRACTION".
func (b *progressBar) showPacket(progress string) error {
	stage, fraction, _ := strings.Cut(progress, " ")
	if done, err := strconv.ParseFloat(fraction, 64); err == nil && done >= 0 {
		b.show(printable(stage), done)
	}
	return nil
}

func (b *progressBar) clear() {
	if b.terminal {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}

// progressReader shows how much of a file has been read.
type progressReader struct {
	io.Reader
	*progressBar
	read, size int64
}

func (m *progressReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.read += int64(n)
	if m.size > 0 {
		m.show("reading", float64(m.read)/float64(m.size))
	}
	return n, err
}
