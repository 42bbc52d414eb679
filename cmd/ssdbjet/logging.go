package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/urfave/cli/v2"
)

// logFlags returns the flags that configure newLogger.
func logFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Category: "logs", Name: "log-level", Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		&cli.BoolFlag{Category: "logs", Name: "log-json", Usage: "log JSON lines"},
	}
}

// newLogger returns a logger that writes to the standard error. A command that
// does not have logFlags logs text at the level info.
func newLogger(c *cli.Context) (*slog.Logger, error) {
	levelName := cmp.Or(c.String("log-level"), "info")
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return nil, errors.New("--log-level is debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	if c.Bool("log-json") {
		return slog.New(slog.NewJSONHandler(c.App.ErrWriter, options)), nil
	}
	return slog.New(slog.NewTextHandler(c.App.ErrWriter, options)), nil
}
