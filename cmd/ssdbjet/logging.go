package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/urfave/cli/v2"
)

// logFlags are for a command that logs, through the logger that newLogger makes.
func logFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Category: "logs", Name: "log-level", Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		&cli.BoolFlag{Category: "logs", Name: "log-json", Usage: "log JSON lines"},
	}
}

func newLogger(c *cli.Context) (*slog.Logger, error) {
	// A command without the flags for logs has the level info.
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(c.String("log-level"), "info"))) != nil {
		return nil, errors.New("--log-level is debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	if c.Bool("log-json") {
		return slog.New(slog.NewJSONHandler(c.App.ErrWriter, options)), nil
	}
	return slog.New(slog.NewTextHandler(c.App.ErrWriter, options)), nil
}
