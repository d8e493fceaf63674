package testkit

import (
	"fmt"
	"net"
)

// Serve listens on loopback until clean-up, and returns the address. Each
// connection gets a goroutine, and is closed when handle returns.
func Serve(t T, handle func(net.Conn)) string {
	t.Helper()
	return Machine{}.serve(t, handle)
}

// Bulk encodes text as a bulk string of the Redis protocol.
func Bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func (m Machine) serve(t T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := m.listen()
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return listener.Addr().String()
}
