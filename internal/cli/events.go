package cli

import (
	"context"
	"log/slog"

	"github.com/redlock-run/redlock-run/lock"
)

// Event names and facts are an interface that scripts rely on; see docs/output.md.

func logEvent(log *slog.Logger, level slog.Level, event, message string, facts ...slog.Attr) {
	log.LogAttrs(context.Background(), level, message, append([]slog.Attr{slog.String("event", event)}, facts...)...)
}

func logHint(log *slog.Logger, level slog.Level, hint string) {
	logEvent(log, level, "hint", "hint: "+hint)
}

func whoFacts(who lock.Who) []slog.Attr {
	return []slog.Attr{
		slog.String("host", who.Host), slog.Int("pid", who.PID), slog.String("user", who.User),
		slog.String("command", who.Command), slog.String("message", who.Message),
	}
}

func holderFact(h lock.Holder) slog.Attr {
	facts := []slog.Attr{slog.String("kind", string(h.Kind))}
	if h.Kind != lock.KindForeign {
		facts = append(append(facts, whoFacts(h.Who)...), slog.Int64("held_ms", h.HeldFor.Milliseconds()))
	}
	return slog.GroupAttrs("holder", facts...)
}

func busyFacts(busy *lock.BusyError) (facts []slog.Attr) {
	if busy.Holder != nil {
		facts = append(facts, holderFact(*busy.Holder), slog.Int("holders", busy.Holders))
	}
	if busy.Place > 0 {
		facts = append(facts, slog.Int("place", busy.Place))
	}
	return facts
}

func skipFacts(skip *lock.NotDueError) []slog.Attr {
	facts := []slog.Attr{slog.Time("next_due", skip.NextDue)}
	if !skip.Tick.IsZero() {
		facts = append(facts, slog.Time("tick", skip.Tick))
	}
	if run := skip.Run; run != nil {
		facts = append(facts, slog.GroupAttrs("run", append(whoFacts(run.Who), slog.Time("started", run.Started))...))
	}
	return facts
}
