package testkit

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

// Proxy is a link to a server that can go silent, slow down, break or lose a reply.
type Proxy struct {
	Addr    string
	Machine Machine

	mu       sync.Mutex
	resumed  *sync.Cond
	target   string
	isSilent bool
	isDown   bool
	delay    time.Duration
	dialTime time.Duration
	loseNext []byte
	lost     int
	conns    map[net.Conn]struct{}
}

// StartProxy starts a healthy link to target.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	return Machine{}.StartProxy(t, target)
}

// StartProxy starts a healthy link from the machine to target.
func (m Machine) StartProxy(t T, target string) *Proxy {
	t.Helper()
	p := &Proxy{Machine: m, target: target, conns: map[net.Conn]struct{}{}}
	p.resumed = sync.NewCond(&p.mu)
	t.Cleanup(func() { // added first, so that it runs once the listener has closed
		p.Reset()
		p.Resume()
	})
	p.Addr = m.serve(t, p.serve)
	return p
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.resumed.Broadcast()
}

// Silence holds all bytes, and the end of any connection, until Resume.
func (p *Proxy) Silence() { p.update(func() { p.isSilent = true }) }

// Resume delivers what was held.
func (p *Proxy) Resume() { p.update(func() { p.isSilent = false }) }

// Down breaks every connection, and hangs up on new ones until Up, as a load
// balancer does while it holds its server not to be ready.
func (p *Proxy) Down() {
	p.update(func() { p.isDown = true })
	p.Reset()
}

// Up admits clients again.
func (p *Proxy) Up() { p.update(func() { p.isDown = false }) }

// Delay adds d to each round trip.
func (p *Proxy) Delay(d time.Duration) { p.update(func() { p.delay = d }) }

// DelayHandshake holds each new connection up for d, as TCP's own round trip would.
func (p *Proxy) DelayHandshake(d time.Duration) { p.update(func() { p.dialTime = d }) }

// Retarget sends new connections elsewhere, as a change in DNS would.
func (p *Proxy) Retarget(target string) { p.update(func() { p.target = target }) }

// LoseReplyTo lets the next request that contains text through, and then breaks
// its connection in place of the reply.
func (p *Proxy) LoseReplyTo(text string) { p.update(func() { p.loseNext = []byte(text) }) }

// LostReplies returns how many replies have been lost.
func (p *Proxy) LostReplies() (count int) {
	p.update(func() { count = p.lost })
	return count
}

// Reset breaks every connection.
func (p *Proxy) Reset() {
	p.update(func() {
		for c := range p.conns {
			_ = c.Close()
		}
	})
}

func (p *Proxy) serve(client net.Conn) {
	var target string
	var isDown bool
	var dialTime time.Duration
	p.update(func() { target, isDown, dialTime, p.conns[client] = p.target, p.isDown, p.dialTime, struct{}{} })
	defer p.update(func() { delete(p.conns, client) })
	if isDown {
		return
	}
	time.Sleep(dialTime)
	server, err := p.Machine.dial(context.Background(), "tcp", target)
	if err != nil {
		return
	}

	isDoomed := false
	go p.pump(client, server, func(request []byte) bool {
		if p.loseNext != nil && bytes.Contains(request, p.loseNext) {
			p.loseNext, isDoomed = nil, true
		}
		return true
	})
	p.pump(server, client, func(reply []byte) bool {
		if isDoomed && !bytes.HasPrefix(reply, []byte("-NOSCRIPT")) {
			p.lost++
			return false
		}
		return true
	})
}

// pump copies one direction. mayPass is called with the proxy locked.
func (p *Proxy) pump(from, to net.Conn, mayPass func([]byte) bool) {
	type chunk struct {
		data []byte
		read time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now()}
			if err != nil {
				return
			}
		}
	}()

	defer to.Close()
	for c := range chunks {
		var delay time.Duration
		var passes bool
		p.update(func() {
			for p.isSilent {
				p.resumed.Wait()
			}
			delay, passes = p.delay/2, len(c.data) > 0 && mayPass(c.data)
		})
		time.Sleep(time.Until(c.read.Add(delay)))
		if !passes {
			return
		}
		if _, err := to.Write(c.data); err != nil {
			return
		}
	}
}
