package main

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func (b *bench) etcdctl() tool {
	binary, addr := b.locate("etcdctl"), startEtcd(b.t)
	return tool{
		name: etcdctl, scheme: "http://", addr: addr,
		prefix: func(url, key string) []string { return []string{binary, "--endpoints", url, "lock", key, "--"} },
		waiters: func(key string) int {
			keys := b.output(binary, "--endpoints", addr, "get", "--prefix", "--keys-only", key+"/")
			return strings.Count(keys, key+"/") - 1
		},
		requests: func(while time.Duration) (int, error) {
			before, err := etcdMessages(addr)
			if err != nil {
				return 0, err
			}
			time.Sleep(while)
			after, err := etcdMessages(addr)
			return after - before, err
		},
	}
}

// startEtcd returns the address of a new one-member cluster.
func startEtcd(t testkit.T) string {
	addr := fmt.Sprint("127.0.0.1:", testkit.Port(t))
	clients, peers := "http://"+addr, fmt.Sprint("http://127.0.0.1:", testkit.Port(t))
	etcd := testkit.Start(t, exec.Command("etcd", "--data-dir", t.TempDir(),
		"--unsafe-no-fsync", // Redis does not wait for a disk either
		"--logger", "zap", "--log-level", "error",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers))
	etcd.AwaitReady("etcd", func() bool {
		health, _ := get(clients + "/health")
		return strings.Contains(health, `"true"`)
	})
	return addr
}

var messagesReceived = regexp.MustCompile(`(?m)^grpc_server_msg_received_total\S* (\S+)$`)

// etcdMessages returns how many gRPC messages the server has received.
func etcdMessages(addr string) (int, error) {
	metrics, err := get("http://" + addr + "/metrics")
	if err != nil {
		return 0, err
	}
	total := 0
	for _, match := range messagesReceived.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.ParseFloat(match[1], 64)
		if err != nil {
			return 0, err
		}
		total += int(count)
	}
	return total, nil
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: testkit.Timeout}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
