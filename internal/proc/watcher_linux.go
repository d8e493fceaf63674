//go:build !portable

package proc

import "golang.org/x/sys/unix"

// isUnread reports whether a pipe has something in it.
func isUnread(pipe int) bool {
	count, _ := unix.IoctlGetUint32(pipe, unix.TIOCINQ)
	return count > 0
}

// favour has the scheduler put a process group ahead of the job, if we may.
func favour(group int) { _ = unix.Setpriority(unix.PRIO_PGRP, group, -20) }
