package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/redlock-run/redlock-run/lock"
)

// printable escapes whatever a terminal might obey.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// jsonWriter escapes the control characters that JSON leaves alone.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(text []byte) (int, error) {
	var out bytes.Buffer
	for _, r := range string(text) {
		if r >= 0x7f && unicode.IsControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w.Writer)
	return len(text), err
}

func outputJSON[T statusJSON | []statusJSON | []entryJSON | grantJSON | reportJSON](value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(jsonWriter{&text})
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return output(text.String())
}

func shellQuote(word string) string {
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._:/@+=,-") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// humanDuration shows the two largest units.
func humanDuration(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(big, small time.Duration, bigUnit, smallUnit string) string {
		if rest := d % big / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/big, bigUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/big, bigUnit)
	}
	switch {
	case d > day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	case d >= time.Second:
		return d.Truncate(time.Second).String()
	}
	return max(d, 0).Truncate(time.Millisecond).String()
}

func withMessage(text, message string) string {
	if message == "" {
		return text
	}
	return text + ": " + message
}

func describeHolder(h lock.Holder) string {
	switch {
	case h.Failure != nil:
		return withMessage(fmt.Sprintf("a freeze (%s), since the run of %s %s, %s ago",
			describeExpiry(h), h.Failure.Label(), describeFailure(h.Failure), humanDuration(h.HeldFor-h.Failure.Ended.Sub(h.Since))), h.Message)
	case h.IsGathering:
		return withMessage(h.Label()+", which waits for another of its locks", h.Message)
	case h.Kind == lock.KindForeign:
		return "another program (redlock-run did not write the key)"
	case h.Kind == lock.KindDetached:
		return withMessage(fmt.Sprintf("%s (acquire, %s) for %s", h.Account(), describeExpiry(h), humanDuration(h.HeldFor)), h.Message)
	default:
		return withMessage(h.Label()+" for "+humanDuration(h.HeldFor), h.Message)
	}
}

func describeFailure(run *lock.Run) string {
	switch run.Outcome {
	case lock.Failed:
		return "failed with " + describeEnd(run)
	case lock.TimedOut:
		return "timed out"
	case lock.Vanished:
		return "vanished"
	default:
		return "was stopped"
	}
}

// columns aligns a table, and shows an empty cell as a dash.
func columns(rows [][]string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // into memory
	return out.String()
}

func describeExpiry(h lock.Holder) string {
	if h.ExpiresIn == lock.Forever {
		return "no expiry"
	}
	return "expires in " + humanDuration(h.ExpiresIn)
}

func describeBusy(busy *lock.BusyError) string {
	switch key := busy.Key; {
	case busy.Holder == nil:
		return fmt.Sprintf("%q is held or being handed over; its holder is not on record", key)
	case busy.Holders > 1 && busy.Holder.Failure == nil:
		return fmt.Sprintf("%q has %d holders, among them %s", key, busy.Holders, describeHolder(*busy.Holder))
	case busy.Holder.IsSilent:
		return fmt.Sprintf("%q is held by %s; that job is not responding", key, describeHolder(*busy.Holder))
	default:
		return fmt.Sprintf("%q is held by %s", key, describeHolder(*busy.Holder))
	}
}

func describeTime(t, now time.Time) string {
	if t.After(now) {
		return fmt.Sprintf("%s (in %s)", t.Format(time.RFC3339), humanDuration(t.Sub(now)))
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), humanDuration(now.Sub(t)))
}
