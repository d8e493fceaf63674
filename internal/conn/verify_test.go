package conn

import (
	"bytes"
	"fmt"
	"net"
	"testing"
	"time"
)

func TestPromotedReplicaIsSeenInAnInfoWithoutSections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	addr := listener.Addr().String()
	host, port, _ := net.SplitHostPort(addr)
	bulk := func(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }
	serve := func(c net.Conn) { // as both the Sentinel and its replica
		defer c.Close()
		for request := make([]byte, 1024); ; {
			n, err := c.Read(request)
			if err != nil {
				return
			}
			reply := bulk("role:master\r\n")
			if bytes.Contains(request[:n], []byte("sentinel")) {
				reply = "*1\r\n*4\r\n" + bulk("ip") + bulk(host) + bulk("port") + bulk(port)
			}
			_, _ = c.Write([]byte(reply))
		}
	}
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go serve(c)
		}
	}()

	servers, err := Open(Config{URLs: []string{"redis+sentinel://" + addr + "/main"}})
	if err != nil {
		t.Fatal(err)
	}
	defer servers[0].Close()
	if !servers[0].Route("key").hasPromotedReplica(t.Context(), addr, time.Minute) {
		t.Fatal("the promotion was missed")
	}
}
