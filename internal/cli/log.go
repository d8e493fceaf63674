package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/internal/spool"
	"github.com/redlock-run/redlock-run/signals"
)

// stderr takes every message. It may be a full pipe, or a terminal after Ctrl-S.
var stderr = spool.New(signals.Stream{File: os.Stderr})

var stdout = signals.Stream{File: os.Stdout}

// How long stderr may stall before we go on without it.
const (
	stallBeforeOutput = 100 * time.Millisecond // ours or the job's, which our messages should precede
	stallBeforeExit   = 2 * time.Second
)

// logging is what the command line says about messages.
type logging struct {
	isQuiet, isVerbose bool
	format             string
	keys               repeated
}

func (l *logging) flags() []cli.Flag {
	return []cli.Flag{
		switchFlag(&l.isQuiet, &cli.BoolFlag{Category: loggingOptions, Name: "quiet", Aliases: []string{"q"}, Usage: "Report errors only."}),
		switchFlag(&l.isVerbose, &cli.BoolFlag{Category: loggingOptions, Name: "verbose", Aliases: []string{"v"}, Usage: "Report every step."}),
		choiceFlag(&l.format, &cli.StringFlag{
			Category: loggingOptions, Name: "log-format", Usage: "Write messages, which all go to stderr, as `text|json`.",
		}),
	}
}

func (l *logging) check() error {
	if l.isQuiet && l.isVerbose {
		return usagef("--verbose contradicts --quiet")
	}
	return nil
}

// isJSON does not wait for the flag's Action, so that an error in another flag is JSON too.
func (l *logging) isJSON() bool { return fold(l.format) == "json" }

func (l *logging) newLogger() *slog.Logger {
	level := slog.LevelInfo
	if l.isQuiet {
		level = slog.LevelError
	} else if l.isVerbose {
		level = slog.LevelDebug
	}
	if !l.isJSON() {
		return slog.New(textHandler{level})
	}
	logger := slog.New(slog.NewJSONHandler(jsonWriter{stderr}, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Value.Kind() == slog.KindString {
				a.Value = slog.StringValue(redact(a.Value.String()))
			}
			return a
		},
	}))
	if len(l.keys) > 0 {
		logger = logger.With("key", l.keys[0])
	}
	return logger
}

// textHandler writes each record as one plain line. The message says it all, so attributes are left out.
type textHandler struct{ level slog.Level }

func (h textHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h textHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h textHandler) WithGroup(string) slog.Handler                    { return h }

func (h textHandler) Handle(_ context.Context, record slog.Record) error {
	_, err := fmt.Fprintln(stderr, plainLine(record.Message))
	return err
}

func plainLine(message string) string { return program + ": " + printable(redact(message)) }
