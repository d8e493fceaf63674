// Package filelock provides an exclusive lock for one host, with no server.
// The kernel frees it when its holder dies, so it needs no renewal.
package filelock

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/lock"
)

// record is the content of a lock file: its latest holder.
type record struct {
	Token string    `json:"token"`
	Fence int64     `json:"fence"`
	Who   lock.Who  `json:"who"`
	Since time.Time `json:"since"`
}

// Lease is a held file lock. It cannot be lost.
type Lease struct {
	lock.Grant
	file *os.File
}

// Acquire locks a file in dir. Of the request it uses Key, Wait, Within, Who and Progress.
//
// A holder locks the lock file. Runs nested in it share a lock on a second
// file, which the next holder waits for.
func Acquire(ctx context.Context, dir string, request lock.Request) (*Lease, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	if request.Wait != lock.Forever {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, request.Wait, lock.ErrBusy)
		defer cancel()
	}
	path := filepath.Join(dir, fileName(request.Key))
	file, err := open(path, true)
	if err != nil {
		return nil, err
	}
	if lease := join(file, request.Within); lease != nil {
		_ = file.Close()
		return lease, nil
	}
	lease, err := take(ctx, file, request)
	if err != nil {
		_ = file.Close()
	}
	return lease, err
}

func take(ctx context.Context, file *os.File, request lock.Request) (*Lease, error) {
	token := uuid.NewString()
	if err := await(ctx, file, file, request); err != nil {
		return nil, err
	}
	now := time.Now()
	mine := record{Token: token, Fence: max(read(file).Fence+1, now.UnixMicro()), Who: request.Who, Since: now}
	write(file, record{Fence: mine.Fence}) // from here on, no guest of the last holder gets in
	if guests, err := open(guestPath(file), false); err == nil {
		defer guests.Close()
		if err := await(ctx, guests, file, request); err != nil {
			return nil, err
		}
	}
	write(file, mine)
	return &Lease{Grant: lock.Grant{ID: token, Token: token, Fence: mine.Fence}, file: file}, nil
}

// join returns a lease if the holder of file is one of those that enclose us.
func join(file *os.File, within []string) *Lease {
	if len(within) == 0 || !slices.Contains(within, read(file).Token) {
		return nil
	}
	guests, err := open(guestPath(file), true)
	if err != nil {
		return nil
	}
	if flock(guests, syscall.LOCK_SH|syscall.LOCK_NB) == nil && flock(file, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		if host := read(file); slices.Contains(within, host.Token) {
			return &Lease{Grant: lock.Grant{ID: host.Token, Token: host.Token, Fence: host.Fence}, file: guests}
		}
	}
	_ = guests.Close()
	return nil
}

// await locks target. If it is busy, the holder is described in lockFile.
func await(ctx context.Context, target, lockFile *os.File, request lock.Request) error {
	if err := flock(target, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		return err
	}
	if ctx.Err() == nil {
		select {
		case request.Progress <- busyError(lockFile):
		default:
		}
		locked := make(chan error, 1)
		// flock cannot be interrupted. If we give up, the file closes when it returns.
		go func() { locked <- flock(target, syscall.LOCK_EX) }()
		select {
		case err := <-locked:
			return err
		case <-ctx.Done():
		}
	}
	if errors.Is(context.Cause(ctx), lock.ErrBusy) {
		return busyError(lockFile)
	}
	return ctx.Err()
}

func busyError(file *os.File) *lock.BusyError {
	holder := read(file)
	if holder.Token == "" {
		return &lock.BusyError{}
	}
	return &lock.BusyError{
		Holders: 1,
		Holder:  &lock.Holder{Kind: lock.KindRun, Who: holder.Who, Since: holder.Since, HeldFor: time.Since(holder.Since)},
	}
}

// Outlook never calls for the work to stop.
func (l *Lease) Outlook(time.Duration) lock.Outlook {
	return lock.Outlook{Confirmed: clock.Now(), Term: clock.Never, Kill: clock.Never, End: clock.Never}
}

// Changed is never signalled.
func (l *Lease) Changed() <-chan struct{} { return nil }

// RenewNow has nothing to do.
func (l *Lease) RenewNow() {}

// Release frees the lock. The file stays: removing it would let two holders lock two files.
func (l *Lease) Release(context.Context, int) error { return l.file.Close() }

// Abandon frees the lock.
func (l *Lease) Abandon(context.Context) error { return l.file.Close() }

// fileName is readable where the key allows, and distinct even where the file
// system ignores case.
func fileName(key string) string {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, key)
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("redlock-run.%.40s.%x.lock", readable, sum[:16])
}

func guestPath(lockFile *os.File) string { return lockFile.Name() + ".nested" }

// open suits a directory that users share: it follows no link, and settles for
// reading a file that someone else created.
func open(path string, create bool) (*os.File, error) {
	const flags = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	if create {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|flags, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0)
	if errors.Is(err, fs.ErrPermission) {
		return os.OpenFile(path, os.O_RDONLY|flags, 0)
	}
	return file, err
}

func flock(file *os.File, how int) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var lockErr error
	if err := raw.Control(func(fd uintptr) { lockErr = syscall.Flock(int(fd), how) }); err != nil {
		return err
	}
	return os.NewSyscallError("flock", lockErr)
}

// The record only informs, so a file that cannot be read or written still locks.
func read(file *os.File) record {
	var r record
	_ = json.NewDecoder(io.NewSectionReader(file, 0, 16<<10)).Decode(&r)
	return r
}

// write leaves the tail of a longer record, which read ignores; truncating would force a flush.
func write(file *os.File, r record) {
	_ = json.NewEncoder(io.NewOffsetWriter(file, 0)).Encode(r)
}
