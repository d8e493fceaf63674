package clock

import "golang.org/x/sys/unix"

// ID names the clock to the kernel.
const ID = unix.CLOCK_BOOTTIME
