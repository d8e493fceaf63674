package conn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrDenied is a refused login, permission or certificate. Waiting does not help.
	ErrDenied = errors.New("access to Redis was refused")
	// ErrUnavailable is any other failure. What became of the request is unknown.
	ErrUnavailable = errors.New("Redis is unavailable") //nolint:staticcheck // a proper noun
	// ErrScript is a fault of the script, or damage to the lock's records. Waiting does not help.
	ErrScript = errors.New("the lock's script failed")
	// ErrNamedTwice means that one server would have two votes in a quorum.
	ErrNamedTwice = errors.New("a quorum needs independent servers, but this one is named twice")

	errSentinel = errors.New("as a Sentinel")
)

// maxReason is how much of a server's own words an error repeats.
const maxReason = 400

// Reply is an error as a server would send it.
type Reply string

func (r Reply) Error() string { return string(r) }

// RedisError makes it a redis.Error.
func (Reply) RedisError() {}

// Error is a failure at one address. It matches ErrDenied, ErrScript or ErrUnavailable.
type Error struct {
	Addr  string
	Cause error
}

// Wrap attributes err, if any, to an address.
func Wrap(addr string, err error) error {
	if _, wrapped := errors.AsType[*Error](err); wrapped || err == nil {
		return err
	}
	return &Error{Addr: addr, Cause: err}
}

func (e *Error) Error() string {
	return e.class().Error() + ": " + e.Addr + ": " + e.reason()
}

func (e *Error) Unwrap() []error { return []error{e.class(), e.Cause} }

func (e *Error) class() error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](e.Cause)
	op, isNet := errors.AsType[*net.OpError](e.Cause)
	if badCertificate || isNet && op.Op == "remote error" || isDeniedByACL(e.Cause) ||
		mentions(e.Cause, "WRONGPASS", "NOAUTH", "DENIED", "ERR AUTH", "ERR invalid password") {
		return ErrDenied
	}
	if _, ok := errors.AsType[*ScriptError](e.Cause); ok {
		return ErrScript
	}
	return ErrUnavailable
}

func (e *Error) reason() string {
	if isTimeout(e.Cause) {
		return "no answer in time"
	}
	if errors.Is(e.Cause, io.EOF) {
		return "the server closed the connection"
	}
	if call, ok := errors.AsType[*os.SyscallError](e.Cause); ok {
		return call.Err.Error()
	}
	// Redis quotes the arguments of an unknown command, and those of AUTH are secret.
	text, _, _ := strings.Cut(e.Cause.Error(), ", with args beginning")
	if text = replyText(text); len(text) > maxReason {
		return strings.ToValidUTF8(text[:maxReason], "") + "..."
	}
	return text
}

// Remedy names the options that address an ErrDenied, if its cause points to any.
func Remedy(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "name what the certificate names with --tls-server-name, and trust its CA with --tls-ca; or check nothing with --tls-insecure"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "trust the server's CA with --tls-ca; or, as Heroku requires, check nothing with --tls-insecure"
	}
	if errors.Is(err, errSentinel) {
		return "Sentinels have a login of their own: --sentinel-user and --sentinel-password-file"
	}
	return ""
}

// mentions looks inside a reply, since Redis 6.2 buries a script's error code.
func mentions(err error, phrases ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(reply.Error(), p) })
}

// IsReply reports whether the server itself sent the error.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// isTimeout reports whether the server did not answer in time.
func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// IsForbidden reports whether the server will not run that command for this
// user, as opposed to refusing the login.
func IsForbidden(err error) bool {
	return isDeniedByACL(err) || mentions(err, "unknown command", "not allowed", "not supported", "unsupported command",
		"Unknown Redis command", "Unknown Valkey command", "Unknown command")
}

func isDeniedByACL(err error) bool {
	return mentions(err, "NOPERM", "ACL failure", "The user executing the script")
}

// IsMigrating reports whether the keys are split between two Cluster nodes.
func IsMigrating(err error) bool { return mentions(err, "TRYAGAIN") }

// IsTooNew reports whether a later release has written the lock in a format of its own.
func IsTooNew(err error) bool { return mentions(err, tooNew) }

// WasNotSent reports whether the request certainly had no effect.
func WasNotSent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.Is(err, ErrDenied)
}

// IsKeyRefused reports whether an ACL forbids the key, as opposed to the command.
func IsKeyRefused(err error) bool {
	return errors.Is(err, ErrDenied) && strings.Contains(err.Error(), " key")
}
