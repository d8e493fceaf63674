package testkit

import (
	"os"
	"path/filepath"
	"syscall"
)

// Nobody is the ID of a user, and of a group, with no privileges.
const Nobody = 65534

// OrdinaryUser returns who to run a program as, so that it is not root. It is nil if we are not.
func OrdinaryUser() *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: Nobody, Gid: Nobody}
}

// ShareWithAllUsers lets any user reach and use the temporary files.
func ShareWithAllUsers(t T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		Must(t, os.Chmod(filepath.Dir(path), 0o755))
		Must(t, os.Chmod(path, 0o777))
	}
}
