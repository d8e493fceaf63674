package lock

import "log/slog"

// journal tells [Request.Log] what happens. Its zero value tells nobody.
type journal struct{ log *slog.Logger }

func (j journal) note(event, message string, facts ...slog.Attr) {
	if j.log != nil {
		j.log.Debug(message, "event", event, slog.GroupAttrs("", facts...))
	}
}
