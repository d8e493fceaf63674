package testkit

import "syscall"

// dieWithUs leaves no server behind when a test binary times out.
func dieWithUs(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
