//go:build linux

package chaos

import (
	"sync"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
)

// Three documented limits are left out of the mix, and nothing else:
//
//	(a) A server that loses data while it is cut off from the holder: gate.
//	(b) Lost data can repeat a period or drop an `acquire` lock: the checker
//	    counts no periods across a loss, and lets a step end with 76.
//	(c) A process group less than a second old when the wrapper is killed:
//	    mayDie, and awaitArming in the job.

// effect is what a fault has to do with limit (a).
type effect uint8

const (
	cutsOff effect = 1 << iota // a holder may not reach the server
	losesData
)

// aftermath is how long an effect outlasts its fault: a holder has to
// reconnect, or to renew and so learn of the loss.
const aftermath = time.Second

// gate keeps to limit (a): on one shard, a fault that loses data never meets
// another that cuts holders off.
type gate struct {
	turnstile sync.Mutex // a fault that waits is not overtaken, or it would starve

	mu      sync.Mutex
	inForce [(cutsOff | losesData) + 1]int // by effect
}

// enter waits until a fault with the effect may begin.
func (g *gate) enter(e effect) (leave func()) {
	if e == 0 {
		return func() {}
	}
	g.turnstile.Lock()
	defer g.turnstile.Unlock()
	for !g.isOpenTo(e) {
		time.Sleep(10 * time.Millisecond)
	}
	g.add(e, 1)
	return func() { time.AfterFunc(aftermath, func() { g.add(e, -1) }) }
}

func (g *gate) isOpenTo(e effect) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	others := g.inForce
	if e != cutsOff|losesData {
		others[e] = 0 // cuts may meet cuts, and losses losses
	}
	return others == [len(others)]int{}
}

func (g *gate) add(e effect, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inForce[e] += n
}

// mayDie keeps to limit (c). It applies to freezing too, which can end in the wrapper's death.
func (w *wrapper) mayDie() bool {
	return w.plan.child != childInSession || w.said(history.Mature)
}
