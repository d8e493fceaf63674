package lock

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/redlock-run/redlock-run/lock/cron"
)

// Limits and defaults of a [Request].
const (
	DefaultTTL = 30 * time.Second
	MinTTL     = 100 * time.Millisecond
	MaxTTL     = 24 * time.Hour
	MaxSpan    = 10 * 366 * 24 * time.Hour // of a period, or a detached lock
	MaxKey     = 512
	MaxToken   = 128
	MaxMessage = 1024
	MaxSlots   = 1024
	MaxDepth   = 32
	MaxKeys    = 16 // of a [Group]

	// DefaultGrace is how long work gets to stop, if the lease allows.
	DefaultGrace = 10 * time.Second
	// Forever is a Wait, or a detached lock, with no end.
	Forever time.Duration = math.MaxInt64
)

// Request describes the lock that is wanted. Only Key is required.
type Request struct {
	// Key is the lock's name, and the Redis key itself.
	Key string
	// TTL is the length of a lease: how long a crashed holder blocks others.
	// Zero means [Locker.DefaultTTL].
	TTL time.Duration
	// Wait is how long to queue, or to wait out an outage.
	Wait time.Duration
	// Urgent goes ahead of ordinary waiters. Supersede replaces the waiters that also
	// have it, and takes the earliest of their places.
	Urgent, Supersede bool

	// Slots lets up to that many holders in. Shared lets any number of shared ones in.
	Slots  int
	Shared bool
	// Compat gives an exclusive lock's key the form that another library expects.
	Compat Compat
	// Slot, if not nil, is the one slot that will do.
	Slot *int
	// Drain lets an exclusive request wait for a pool to empty, and tells the pool's
	// callers that it is busy. Without it, each is refused for its number of slots.
	Drain bool
	// HoldOnFailure leaves a detached lock with no end, which admits nobody, if the
	// work fails, is cut short or vanishes.
	HoldOnFailure bool

	// Cron grants the lock once for each tick of a schedule, and Period once per
	// period. A call is judged by when Acquire was called, however long it waits.
	Cron   *cron.Schedule
	Period time.Duration
	// RetryFailed gives the tick back if the run fails. With Wait, a caller that
	// finds such a run going on waits to take over.
	RetryFailed bool
	// RunNow grants the lock whether the tick is due or not, and uses up none.
	// A success mends a tick that failed.
	RunNow bool
	// BeginsLater promises a call of [Lease.Begin]. Without it, the work is taken
	// to have begun when Acquire returns.
	BeginsLater bool
	// Args tell two jobs of one program apart. Only 16 bits of a hash are stored.
	Args []string

	// Within lists the IDs of enclosing leases. If one holds Key, its grant is shared.
	Within []string
	// Under is the token of a lock that must be held already; its grant is shared.
	Under string
	// Token replaces the random token. A detached lock that has it is shared.
	// If it was generated for Key, it counts as Under.
	Token string

	// Replicas is how many must have the lock before it counts. If nil, that is
	// one if any is online.
	Replicas *int

	Who Who

	// Progress, if not nil, is offered the reason for waiting (a [*BusyError] or
	// [ErrUnavailable]) after each attempt. ProgressEvery forces more frequent ones.
	Progress      chan<- error
	ProgressEvery time.Duration

	// Log, if not nil, is told of outages, reconnections and the like, at the
	// debug level. Its handler must not block: renewals would wait for it.
	Log *slog.Logger
}

// Compat names a library whose locks need a form of their own. The default, a
// string, suits those that lock with SET NX.
type Compat string

// Redisson is the form of Redisson's RLock.
const Redisson Compat = "redisson"

// Who describes a holder or a waiter to the others.
type Who struct {
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	User    string `json:"user"`
	Command string `json:"command"`
	Message string `json:"message,omitempty"`
}

// Account names the user and the host: ci@web-2.
func (w Who) Account() string { return w.User + "@" + w.Host }

// Label names the process as messages do: ci@web-2 (pid 4121, deploy.sh).
func (w Who) Label() string {
	return fmt.Sprintf("%s (pid %d, %s)", w.Account(), w.PID, w.Command)
}

// Describe returns the label, followed by the message if there is one.
func (w Who) Describe() string {
	if w.Message == "" {
		return w.Label()
	}
	return w.Label() + ": " + w.Message
}

// Validate returns an error that matches [ErrInvalid] if r is malformed.
func (r Request) Validate() error {
	switch {
	case r.TTL != 0 && (r.TTL < MinTTL || r.TTL > MaxTTL):
		return invalidf("the TTL must be from %v to %.0fh, not %v", MinTTL, MaxTTL.Hours(), r.TTL)
	case r.Slots < 0 || r.Slots > MaxSlots:
		return invalidf("the number of slots must be from 1 to %d, not %d", MaxSlots, r.Slots)
	case r.Slot != nil && (*r.Slot < 0 || *r.Slot >= r.Slots):
		return invalidf("the slot must be from 0 to %d, one less than the number of slots, not %d", r.Slots-1, *r.Slot)
	case r.Drain && (r.Shared || r.Slots > 1):
		return invalidf("only an exclusive lock can drain a pool")
	case r.Supersede && r.Wait == 0:
		return invalidf("a caller that supersedes must wait, or nobody would run")
	case r.Shared && r.Slots > 1:
		return invalidf("a lock is shared or has slots, not both")
	case r.Compat != "" && r.Compat != Redisson:
		return invalidf("a lock can be compatible with %s, but not with %q", Redisson, r.Compat)
	case r.Compat != "" && (r.Shared || r.Slots > 1):
		return invalidf("only an exclusive lock can take Redisson's form")
	case r.Period != 0 && (r.Period < MinTTL || r.Period > MaxSpan):
		return invalidf("the period must be from 100ms to 10 years, not %v", r.Period)
	case r.Period != 0 && r.Cron != nil:
		return invalidf("a lock has a period or a cron schedule, not both")
	case len(r.Who.Message) > MaxMessage:
		return invalidf("the message is %d bytes long; the limit is %d", len(r.Who.Message), MaxMessage)
	case len(r.Within) > MaxDepth:
		return invalidf("locks are nested more than %d deep; is a script calling itself?", MaxDepth)
	}
	if err := validateToken(r.Token); err != nil {
		return err
	}
	if err := validateToken(r.Under); err != nil {
		return err
	}
	return validateKey(r.Key)
}

func validateKey(key string) error {
	switch {
	case key == "":
		return invalidf("the key is empty")
	case len(key) > MaxKey:
		return invalidf("the key is %d bytes long; the limit is %d", len(key), MaxKey)
	case strings.ContainsFunc(key, unicode.IsControl):
		return invalidf("the key %q contains a control character", key)
	case key[0] == '-':
		return invalidf("the key %q starts with a dash; is its value missing?", key)
	case strings.Contains(key, companionMark):
		return invalidf("the key %q contains %q, which marks a lock's own data", key, companionMark)
	}
	return nil
}

// mustJoin reports whether r can only share a grant that exists. A generated token
// names one grant, so once that has ended it is not taken anew.
func (r Request) mustJoin() bool { return r.Under != "" || isGenerated(r.Key, r.Token) }

// enclosing returns the IDs of the leases whose grant r may share, the nearest first.
func (r Request) enclosing() []string {
	ids := slices.Clone(r.Within)
	slices.Reverse(ids)
	switch token := cmp.Or(r.Under, r.Token); {
	case r.mustJoin():
		return append(ids, detachedID(token), memberID(token), token) // in format 1, the ID is the token
	case token != "":
		return []string{detachedID(token)}
	}
	return ids
}
