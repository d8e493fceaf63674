package testkit

import (
	"bytes"
	"io"
	"net"
)

// StartPubSubProxy starts a proxy that serves subscriptions by itself, as some managed
// services do: messages arrive, but the server sees no subscriber. It returns its address.
func StartPubSubProxy(t T, server *Server) string {
	t.Helper()
	subscriptions := server.StartReplica() // it gets each PUBLISH
	return Serve(t, func(client net.Conn) {
		if request := relayUntilSubscribe(client, server.Addr); request != nil {
			relay(client, io.MultiReader(bytes.NewReader(request), client), subscriptions.Addr)
		}
	})
}

// relayUntilSubscribe returns the request that subscribes, or nil if the connection ended first.
func relayUntilSubscribe(client net.Conn, addr string) []byte {
	requests, pass := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		relay(client, requests, addr)
		_ = requests.Close()
	}()
	defer func() { _ = pass.Close(); <-ended }()
	for buffer := make([]byte, 32<<10); ; {
		n, err := client.Read(buffer)
		if bytes.Contains(bytes.ToLower(buffer[:n]), []byte("subscribe\r\n")) {
			return buffer[:n]
		}
		if err != nil {
			return nil
		}
		if _, err := pass.Write(buffer[:n]); err != nil {
			return nil
		}
	}
}

// relay returns once the requests have ended, or the server has hung up.
func relay(client io.Writer, requests io.Reader, addr string) {
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, requests)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
