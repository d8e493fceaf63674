//go:build linux

package chaos

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
)

// mode is one lock and a way of using it.
type mode struct {
	lock    history.Lock
	callers int
	play    func(*caller) // one turn of one caller
}

// tag puts every lock on the one shard of a Cluster that the faults hit.
const tag = "{chaos}"

var (
	exclusive = mode{history.Lock{Key: tag + "exclusive"}, 4, playPlain}
	nested    = mode{history.Lock{Key: tag + "nested"}, 3, playNested}
	acquired  = mode{history.Lock{Key: tag + "acquired"}, 3, playAcquired}
	periodic  = mode{history.Lock{Key: tag + "periodic", Period: 600 * time.Millisecond}, 3, playPlain}
	slotted   = mode{history.Lock{Key: tag + "slotted", Slots: 3}, 6, playPlain}
	shared    = mode{history.Lock{Key: tag + "shared"}, 5, playShared}

	quorumModes = []mode{exclusive, nested, acquired, periodic} // a quorum refuses the others
	allModes    = append([]mode{slotted, shared}, quorumModes...)
)

func playPlain(c *caller) { c.run(c.plan()) }

func playShared(c *caller) {
	p := c.plan()
	p.isShared = !c.oneIn(4)
	c.run(p)
}

func playNested(c *caller) {
	outer, inner := c.plan(), c.plan()
	outer.length, outer.child, inner.child = 0, noChild, pick(c.dice, noChild, childInGroup)
	outer.inner = &inner
	c.run(outer)
}

// playAcquired runs steps under a lock from `acquire`, or competes with those who do.
func playAcquired(c *caller) {
	if c.oneIn(3) {
		playPlain(c)
		return
	}
	token := fmt.Sprintf("%016x", c.Uint64())
	steps := []plan{c.plan(), c.plan()}
	if c.subcommand("acquire", "--token", token, "--for", "2s", "--wait", "2s") {
		for _, step := range steps {
			step.token = token
			c.run(step)
		}
	}
	c.subcommand("release", "--token", token) // a failed acquire may have taken the lock all the same
}

// plan is one call of the wrapper.
type plan struct {
	ttl      time.Duration
	wait     string
	isShared bool
	token    string

	length     time.Duration
	isStubborn bool
	child      child
	inner      *plan // a call that the job makes, for the same lock
}

// child is where a job keeps a process that ignores TERM.
type child string

const (
	noChild        child = ""
	childInGroup   child = "group"
	childInSession child = "session"
)

const forever = "forever"

func (d dice) plan() plan {
	p := plan{
		// The longest outlasts the pause of a new server, which alone would make the others safe.
		ttl:        pick(d, time.Second, time.Second, 2*time.Second, 4*time.Second),
		wait:       pick(d, forever, forever, forever, "300ms", "0"),
		length:     d.between(10*time.Millisecond, 120*time.Millisecond),
		isStubborn: d.oneIn(4),
		child:      pick(d, noChild, noChild, noChild, childInGroup),
	}
	if d.oneIn(20) { // it lives on renewals
		p.length = d.between(1200*time.Millisecond, 3*time.Second)
		p.child = pick(d, noChild, childInGroup, childInSession)
	}
	return p
}

// options returns what the wrapper is told, apart from its servers.
func (p plan) options(lock history.Lock) []string {
	options := []string{"--key", lock.Key, "--ttl", p.ttl.String(), "--wait", p.wait, "--kill-after", "300ms"}
	switch {
	case p.isShared:
		options = append(options, "--shared")
	case p.token != "":
		options = append(options, "--token", p.token)
	case lock.Slots > 0:
		options = append(options, "--slots", strconv.Itoa(lock.Slots))
	case lock.Period > 0:
		options = append(options, "--once-per", lock.Period.String())
	}
	return options
}
