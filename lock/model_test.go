package lock

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// model is the admission rule as the manual states it.
type model struct {
	now     int64
	holders map[string]*member
	queue   []*member
}

func (m *model) fits(w *member) bool {
	for _, h := range m.holders {
		if h.Shared != w.Shared || h.Slots != w.Slots {
			return false
		}
	}
	return w.Shared || len(m.holders) < w.Slots
}

func (m *model) expire() {
	maps.DeleteFunc(m.holders, func(_ string, h *member) bool { return h.Deadline <= m.now })
}

func (m *model) advance() {
	for len(m.queue) > 0 && (m.queue[0].Deadline <= m.now || m.fits(m.queue[0])) {
		head := m.queue[0]
		if m.queue = m.queue[1:]; head.Deadline > m.now {
			m.holders[head.ID] = head
		}
	}
}

func (m *model) leaveQueue(id string) {
	m.queue = slices.DeleteFunc(m.queue, func(w *member) bool { return w.ID == id })
}

func (m *model) acquire(caller member, wait bool) outcome {
	m.expire()
	caller.Deadline = m.now + caller.TTL
	if m.holders[caller.ID] != nil {
		m.holders[caller.ID] = &caller
		return granted
	}
	if place := slices.IndexFunc(m.queue, func(w *member) bool { return w.ID == caller.ID }); place >= 0 {
		m.queue[place] = &caller
	} else {
		for _, h := range m.holders {
			if h.Slots != caller.Slots {
				return mismatch
			}
		}
		m.queue = append(m.queue, &caller)
	}
	if m.advance(); m.holders[caller.ID] != nil {
		return granted
	}
	if !wait {
		m.leaveQueue(caller.ID)
	}
	return busy
}

func (m *model) renew(id string) {
	m.expire()
	m.holders[id].Deadline = m.now + m.holders[id].TTL
	m.advance()
}

func (m *model) release(id string) {
	m.expire()
	delete(m.holders, id)
	m.leaveQueue(id)
	m.advance()
}

func (m *model) String() string {
	var holders, waiters []string
	for _, id := range slices.Sorted(maps.Keys(m.holders)) {
		if h := m.holders[id]; h.Deadline > m.now {
			holders = append(holders, fmt.Sprint(id, "+", h.Deadline-m.now))
		}
	}
	for _, w := range m.queue {
		if w.Deadline > m.now {
			waiters = append(waiters, w.ID)
		}
	}
	return fmt.Sprint(holders, waiters)
}

// trial drives the script and the model with the same random requests.
type trial struct {
	*bench
	model   model
	random  *rand.Rand
	callers [8]member
	fences  map[int64]string
	highest int64
}

func TestScriptFollowsTheModel(t *testing.T) {
	for seed := range uint64(12) {
		tr := trial{bench: newBench(t), random: rand.New(rand.NewPCG(seed, 1)), fences: map[int64]string{}}
		tr.model.holders = map[string]*member{}
		for i := range tr.callers {
			tr.replace(i)
		}
		for n := range 400 {
			did := tr.step()
			if problem := tr.compare(); problem != "" {
				t.Fatalf("seed %d, step %d (%s): %s", seed, n, did, problem)
			}
		}
	}
}

func (tr *trial) replace(i int) {
	m := newMember(strconv.FormatInt(keyCount.Add(1), 10))
	m.TTL = 1000 << tr.random.IntN(3)
	switch tr.random.IntN(3) {
	case 0:
		m.Shared = true
	case 1:
		m.Slots = 3
	}
	tr.callers[i] = m
}

func (tr *trial) step() string {
	tr.pass(time.Duration(tr.random.IntN(3)*tr.random.IntN(200)) * time.Millisecond)
	tr.model.now = tr.now
	i, action, wait := tr.random.IntN(len(tr.callers)), tr.random.IntN(4), tr.random.IntN(4) > 0
	caller, repeats := tr.callers[i], 1+tr.random.IntN(2) // as after a lost reply
	holder := tr.model.holders[caller.ID]

	switch {
	case action == 0:
		for range repeats {
			tr.model.release(caller.ID)
			tr.run(step{Name: "release", Member: &caller})
		}
		tr.replace(i)
		return "release " + caller.ID
	case action == 1 && caller.Fence != 0 && holder != nil && holder.Deadline > tr.now:
		for range repeats {
			tr.model.renew(caller.ID)
			tr.expect(tr.run(step{Name: "renew", Member: &caller}), held)
		}
		return "renew " + caller.ID
	}
	caller.Fence, caller.Slot = 0, nil
	tr.callers[i] = caller
	for range repeats {
		r := tr.acquire(caller, wait)
		if tr.expect(r, tr.model.acquire(caller, wait)); r.Outcome == granted {
			tr.callers[i] = r.Member
		}
	}
	return "acquire " + caller.ID
}

func (tr *trial) expect(r reply, want outcome) {
	if r.Outcome != want {
		tr.t.Fatalf("the script said %q, the model %q, in %v", r.Outcome, want, &tr.model)
	}
}

func (tr *trial) compare() string {
	status := tr.run(step{Name: "status"})
	stored := model{now: tr.now, holders: map[string]*member{}}
	slots, before := map[int]bool{}, tr.highest
	for _, h := range status.Holders {
		stored.holders[h.ID] = &h
		if h.Slots > 1 && (h.Slot == nil || *h.Slot >= h.Slots || slots[*h.Slot]) {
			return "a slot is missing, out of range or used twice"
		} else if h.Slots > 1 {
			slots[*h.Slot] = true
		}
		if owner, isKnown := tr.fences[h.Fence]; isKnown && owner != h.ID || !isKnown && h.Fence <= before {
			return "a fence did not rise"
		}
		tr.fences[h.Fence], tr.highest = h.ID, max(tr.highest, h.Fence)
	}
	for _, w := range status.Waiters {
		stored.queue = append(stored.queue, &w)
	}
	if stored.String() != tr.model.String() {
		return fmt.Sprintf("Redis has %v, the model %v", &stored, &tr.model)
	}
	if exists := server.Do("exists", tr.keys[0]) == "1"; exists != (len(status.Holders) > 0) {
		return "the key does not match the holders"
	}
	if slices.ContainsFunc(tr.keys, func(key string) bool { return server.Do("pttl", key) == "-1" }) {
		return "a key has no expiry"
	}
	return ""
}
