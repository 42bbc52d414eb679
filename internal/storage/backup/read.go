package backup

import (
	"errors"
	"fmt"
	"io"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// This file reads a backup from start to end, and checks that its frames come in the
// right order and that none is missing. Check and Restore share it.

// Check reads a backup to its last byte, and fails if any part of it is damaged.
func Check(in io.Reader) (Summary, error) {
	ignoreHeader := func(header) error { return nil }
	ignoreRows := func([]binlog.Row) error { return nil }
	return read(in, ignoreHeader, ignoreRows)
}

// read checks a backup to its last byte. On the way it calls onHeader once, and then
// onRows for each frame of rows. Damage can still be found after those calls, so the
// caller must not rely on what it was given until read has returned nil.
func read(in io.Reader, onHeader func(header) error, onRows func([]binlog.Row) error) (Summary, error) {
	r, err := newFrameReader(in)
	if err != nil {
		return Summary{}, err
	}
	defer r.close()

	summary, err := readFrames(r, onHeader, onRows)
	if errors.Is(err, codec.ErrDamaged) {
		err = fmt.Errorf("%w, by byte %d: use another copy of the backup", err, r.consumed)
	}
	return summary, err
}

var errFrameOrder = damaged("a frame is out of place")

func readFrames(r *frameReader, onHeader func(header) error, onRows func([]binlog.Row) error) (Summary, error) {
	h, err := readHeader(r)
	if err != nil {
		return Summary{}, err
	}
	if err := onHeader(h); err != nil {
		return Summary{}, err
	}

	rowCount, err := readRows(r, onRows)
	if err != nil {
		return Summary{}, err
	}
	return h.summary(rowCount, r.consumed), nil
}

func readHeader(r *frameReader) (header, error) {
	kind, payload, err := r.readFrame()
	if err != nil {
		return header{}, err
	}
	if kind != frameHeader {
		return header{}, errFrameOrder
	}
	return parseHeader(payload)
}

// readRows reads the frames of rows and the end frame, and returns the number of rows.
func readRows(r *frameReader, onRows func([]binlog.Row) error) (rowCount uint64, err error) {
	var lastKey binlog.Key
	for {
		kind, payload, err := r.readFrame()
		if err != nil {
			return 0, err
		}
		if kind == frameEnd {
			end := codec.NewReader(payload)
			end.Require(end.Uint64() == rowCount, "rows are missing")
			end.Require(r.atEOF(), "bytes after its end")
			return rowCount, end.Done()
		}
		if kind != frameRows {
			return 0, errFrameOrder
		}

		rows, err := parseRows(payload, lastKey)
		if err != nil {
			return 0, err
		}
		lastKey = rows[len(rows)-1].Key
		rowCount += uint64(len(rows))
		if err := onRows(rows); err != nil {
			return 0, err
		}
	}
}
