package testkit

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
)

// Terminal is a process whose three streams are its controlling terminal.
type Terminal struct {
	*Process
	Screen *Output

	master *os.File
}

// StartOnTerminal runs cmd as Start does, on a new terminal. A size of 0 by 0 is an unknown one.
func StartOnTerminal(t T, cmd *exec.Cmd, rows, columns uint16) *Terminal {
	t.Helper()
	master, device, err := pty.Open()
	Must(t, err)
	defer device.Close()
	Must(t, pty.Setsize(master, &pty.Winsize{Rows: rows, Cols: columns}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setctty: true}
	term := &Terminal{Process: Start(t, cmd), Screen: newOutput(t), master: master}
	go term.Screen.drain(master)
	return term
}

// Press types the keys.
func (term *Terminal) Press(keys string) {
	term.t.Helper()
	_, err := term.master.WriteString(keys)
	Must(term.t, err)
}

// Resize changes the size of the window.
func (term *Terminal) Resize(rows, columns uint16) {
	term.t.Helper()
	Must(term.t, pty.Setsize(term.master, &pty.Winsize{Rows: rows, Cols: columns}))
}
