package conn

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestPromotedReplicaIsSeenInAnInfoWithoutSections(t *testing.T) {
	addr := testkit.Serve(t, func(c net.Conn) { // as both the Sentinel and its replica
		host, port, _ := net.SplitHostPort(c.LocalAddr().String())
		for request := make([]byte, 1024); ; {
			n, err := c.Read(request)
			if err != nil {
				return
			}
			reply := testkit.Bulk("role:master\r\n")
			if bytes.Contains(request[:n], []byte("sentinel")) {
				reply = "*1\r\n*4\r\n" + testkit.Bulk("ip") + testkit.Bulk(host) + testkit.Bulk("port") + testkit.Bulk(port)
			}
			_, _ = c.Write([]byte(reply))
		}
	})

	servers, err := Open(Config{URLs: []string{"redis+sentinel://" + addr + "/main"}})
	testkit.Must(t, err)
	defer servers[0].Close()
	if !servers[0].Route("key").hasPromotedReplica(t.Context(), addr, time.Minute) {
		t.Fatal("the promotion was missed")
	}
}
