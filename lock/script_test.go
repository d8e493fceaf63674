package lock

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

var (
	server   *testkit.Server
	keyCount atomic.Int64
)

func TestMain(m *testing.M) {
	var kit testkit.Program
	defer kit.Close()
	server = testkit.StartServer(&kit).Settled()
	m.Run()
}

// bench runs the real script on a simulated clock. That clock is ahead of the
// server's, so nothing expires behind the script's back.
type bench struct {
	t      *testing.T
	keys   []string
	now    int64
	script *redis.Script
}

func newBench(t *testing.T) *bench {
	const realClock = "redis.call('TIME')"
	source := lockScript().Source()
	if strings.Count(source, realClock) != 1 {
		t.Fatal("the script no longer reads its clock in one place")
	}
	return &bench{
		t: t, keys: Keys(fmt.Sprint("key-", keyCount.Add(1))), now: time.Now().Add(time.Hour).UnixMilli(),
		script: redis.NewScript(strings.Replace(source, realClock, "{ARGV[2], ARGV[3]}", 1)),
	}
}

func (b *bench) pass(d time.Duration) { b.now += d.Milliseconds() }

func (b *bench) run(s step) reply {
	b.t.Helper()
	request, _ := json.Marshal(s)
	text, err := b.script.Run(b.t.Context(), server.Client, b.keys, request, b.now/1000, b.now%1000*1000).Text()
	testkit.Must(b.t, err)
	r, err := decodeReply(text)
	testkit.Must(b.t, err)
	return r
}

func (b *bench) acquire(m member, wait bool) reply {
	b.t.Helper()
	return b.run(step{Name: "acquire", Member: &m, Wait: wait, Refresh: m.TTL / 3})
}

// listen subscribes for the member, until hangUp returns.
func (b *bench) listen(m member) (hangUp func()) {
	channel := fmt.Sprintf("%s:0:%d:%s", b.keys[1], m.TTL, m.ID)
	sub := server.Client.Subscribe(b.t.Context(), channel)
	b.t.Cleanup(func() { sub.Close() })
	_, err := sub.Receive(b.t.Context())
	testkit.Must(b.t, err)
	return func() {
		sub.Close()
		testkit.Eventually(b.t, "the hang-up", func() bool { return server.Do("publish", channel, "") == "0" })
	}
}

// newMember is deaf, which spares it a subscription.
func newMember(id string) member {
	return member{ID: id, Token: id, TTL: 30_000, Slots: 1, Deaf: true, Who: Who{Message: id}}
}

// The number of commands, unlike their time, is the same on any machine.
func TestHandOverCostDoesNotGrowWithTheQueue(t *testing.T) {
	commandsSoFar := func() (total int) {
		for _, match := range regexp.MustCompile(`:calls=(\d+)`).FindAllStringSubmatch(server.Do("info", "commandstats"), -1) {
			calls, _ := strconv.Atoi(match[1])
			total += calls
		}
		return total
	}
	var costs []int
	for _, waiters := range []int{10, 1000} {
		b := newBench(t)
		holder := b.acquire(newMember("holder"), false).Member
		for i := range waiters {
			b.acquire(newMember(strconv.Itoa(i)), true)
		}
		before := commandsSoFar()
		b.run(step{Name: "release", Member: &holder, ExitCode: new(0)})
		costs = append(costs, commandsSoFar()-before)
		if got := server.Do("get", b.keys[0]); got != "0" {
			t.Fatalf("the lock went to %q", got)
		}
	}
	if costs[1] > costs[0] {
		t.Fatalf("a hand-over took %d commands with 10 waiters and %d with 1000", costs[0], costs[1])
	}
}

// Eviction takes keys one at a time.
func TestLossOfAnyKeysAdmitsNobodyBesideAListeningHolder(t *testing.T) {
	for lostKeys := 1; lostKeys < 1<<4; lostKeys++ {
		b, holder := newBench(t), newMember("a1")
		holder.Deaf = false
		b.listen(holder)
		holder = b.acquire(holder, false).Member
		b.acquire(newMember("waiter"), true)

		for i, key := range b.keys {
			if lostKeys&(1<<i) != 0 {
				server.Do("del", key)
			}
		}
		expectKeptOut := func() {
			b.pass(time.Second)
			if r := b.acquire(newMember("waiter"), true); !slices.Contains([]outcome{busy, settling}, r.Outcome) {
				t.Fatalf("losing keys %04b: the waiter was told %q", lostKeys, r.Outcome)
			}
		}
		expectKeptOut()
		want := held
		if lostKeys&1 != 0 {
			want = lost
		}
		if r := b.run(step{Name: "renew", Member: &holder}); r.Outcome != want {
			t.Fatalf("losing keys %04b: the holder was told %q", lostKeys, r.Outcome)
		}
		expectKeptOut()
		b.run(step{Name: "release", Member: &holder, ExitCode: new(0)})
		if got := server.Do("get", b.keys[0]); got != "waiter" {
			t.Fatalf("losing keys %04b: the lock went to %q", lostKeys, got)
		}
	}
}
