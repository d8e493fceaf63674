package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

// Network is machines round a router, each in a network namespace of its own.
// Nothing in it can reach, or be reached from, this machine's network.
// It needs Linux, root and the ip program. A nil Network is loopback.
type Network struct {
	t        T
	router   Machine
	machines atomic.Int32
	cuts     atomic.Int32
}

const routerIP = "10.0.0.254"

// NewNetwork returns a network with no machines.
func NewNetwork(t T) *Network {
	t.Helper()
	n := &Network{t: t}
	n.router = n.isolate(routerIP)
	n.router.within(func() { Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)) })
	return n
}

// AddMachine returns a new machine that can reach all the others.
func (n *Network) AddMachine() Machine {
	if n == nil {
		return Machine{}
	}
	n.t.Helper()
	id := n.machines.Add(1)
	m := n.isolate(fmt.Sprintf("10.0.0.%d", id))
	n.configure(n.router,
		fmt.Sprintf("link add to%d up type veth peer name eth0 netns /proc/%d/fd/%d", id, os.Getpid(), m.namespace.Fd()),
		fmt.Sprintf("address add %s peer %s dev to%d", routerIP, m.ip, id))
	n.configure(m,
		"link set eth0 up",
		fmt.Sprintf("address add %s peer %s dev eth0", m.ip, routerIP),
		"route add default via "+routerIP)
	return m
}

// Path is one direction between two machines.
type Path struct{ From, To Machine }

// Cut drops every packet on the paths, in silence, until heal. Cuts may overlap.
func (n *Network) Cut(paths ...Path) (heal func()) {
	n.t.Helper()
	// A priority of its own keeps this cut's rules apart from their twins in another.
	priority := 1 + n.cuts.Add(1)%30000
	change := func(verb string) {
		var rules []string
		for _, p := range paths {
			rules = append(rules, fmt.Sprintf("rule %s priority %d from %s to %s blackhole", verb, priority, p.From.ip, p.To.ip))
		}
		n.configure(n.router, rules...)
	}
	change("add")
	return func() { change("del") }
}

func (n *Network) isolate(ip string) Machine {
	n.t.Helper()
	namespace, err := newNamespace()
	if err != nil {
		n.t.Fatalf("making a network namespace, which needs Linux and root: %v", err)
	}
	m := Machine{ip: ip, namespace: namespace} // the file closes once nothing can dial from it
	n.configure(m, "link set lo up")
	return m
}

func (n *Network) configure(m Machine, commands ...string) {
	n.t.Helper()
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	m.within(func() { Run(n.t, fmt.Sprintf("ip %q", commands), ip) })
}
