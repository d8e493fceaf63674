package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
)

const prefix = "redlock-run: "

func (in *invocation) newLogger() *slog.Logger {
	level := slog.LevelInfo
	if in.has("quiet") {
		in.refuse("contradicts --quiet", "verbose")
		level = slog.LevelError
	} else if in.has("verbose") {
		level = slog.LevelDebug
	}
	if in.choice("log-format") != "json" {
		return slog.New(textHandler{level})
	}
	logger := slog.New(slog.NewJSONHandler(jsonWriter{os.Stderr}, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Value.Kind() == slog.KindString {
				a.Value = slog.StringValue(redact(a.Value.String()))
			}
			return a
		},
	}))
	if in.has("key") {
		logger = logger.With("key", in.text("key"))
	}
	return logger
}

// redact hides the login of a URL that was typed where something else belongs.
func redact(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return regexp.MustCompile(`://[^\s/:]*:\S*@`).ReplaceAllString(text, "://***@")
}

// textHandler writes one plain line for each message.
type textHandler struct{ level slog.Level }

func (h textHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h textHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h textHandler) WithGroup(string) slog.Handler                    { return h }

func (h textHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	record.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	_, err := fmt.Fprintln(os.Stderr, prefix+printable(redact(line)))
	return err
}
