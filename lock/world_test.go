package lock

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

var (
	server   *testkit.Server
	keyCount atomic.Int64
)

func TestMain(m *testing.M) {
	var kit testkit.Program
	defer kit.Close()
	server = testkit.StartServer(&kit)
	testkit.Must(&kit, os.Setenv("REDLOCK_REDIS", server.URL())) // for the example
	m.Run()
}

//go:embed testdata/world.lua
var worldLua string

var simulatedScript = sync.OnceValue(func() *redis.Script {
	return redis.NewScript(strings.Replace(worldLua, "SCRIPT", lockScript().Source(), 1))
})

// origin is so far ahead that nothing expires behind the simulation's back.
var origin = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// node is one simulated server. It runs the real script on keys of its own.
type node struct {
	t        *testing.T
	instance *instance
	keys     []string
	now      *int64 // the world's
	skew     int64

	started        int64
	runID          int
	wasPromoted    bool
	evictedScripts int
	subscribers    map[string]int
	snapshot       map[string]string
	renewed        map[*caller]*extension
}

// event is a message, or a change of a member's state.
type event struct{ Channel, Message, Member, From, To string }

func newNode(t *testing.T, now *int64) *node {
	id := int(keyCount.Add(1))
	servers, err := conn.Open(conn.Config{URLs: []string{fmt.Sprintf("node-%d:1", id)}})
	testkit.Must(t, err)
	return &node{
		t: t, instance: &instance{server: servers[0]}, keys: Keys(fmt.Sprint("key-", id)), now: now,
		started: *now - time.Hour.Milliseconds(), runID: id, subscribers: map[string]int{}, renewed: map[*caller]*extension{},
	}
}

func (n *node) info() string {
	followed := 0
	if n.wasPromoted {
		followed = 1
	}
	return fmt.Sprintf("\nrun_id:%012d\r\nuptime_in_seconds:%d\r\nrole:master\r\nmaster_replid:%d\r\nmaster_replid2:%d\r\nmaxmemory_policy:noeviction\r\n"+
		"cmdstat_info:calls=1\r\nevicted_scripts:%d\r\n",
		n.runID, (*n.now-n.started)/1000, n.runID, followed, n.evictedScripts)
}

// run also fails the test on a transition that docs/protocol.md does not list.
func (n *node) run(call conn.Call) (string, []event) {
	n.t.Helper()
	world, _ := json.Marshal(struct {
		Now         int64          `json:"now"`
		Info        string         `json:"info"`
		Subscribers map[string]int `json:"subscribers"`
	}{*n.now + n.skew, n.info(), n.subscribers})
	texts, err := simulatedScript().Run(n.t.Context(), server.Client, call.Keys, append(call.Args, string(world))).StringSlice()
	testkit.Must(n.t, err)

	var events []event
	testkit.Must(n.t, json.Unmarshal([]byte(texts[1]), &events))
	for _, e := range events {
		if e.From != e.To && !documentedTransitions()[[2]string{e.From, e.To}] {
			n.t.Fatalf("%s went from %s to %s, which docs/protocol.md does not allow", e.Member, e.From, e.To)
		}
	}
	return texts[0], events
}

// documentedTransitions reads the table's rows: | `from`, `from` | `to` | when |
var documentedTransitions = sync.OnceValue(func() map[[2]string]bool {
	manual, _ := os.ReadFile("../docs/protocol.md") // without it, no transition is allowed
	allowed, state := map[[2]string]bool{}, regexp.MustCompile(`\w+`)
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]+`) \\| (`[^|]+`) \\|").FindAllStringSubmatch(string(manual), -1) {
		for _, from := range state.FindAllString(row[1], -1) {
			for _, to := range state.FindAllString(row[2], -1) {
				allowed[[2]string{from, to}] = true
			}
		}
	}
	return allowed
})

func (n *node) subscribe(m member) {
	if channels := channelsOf(n.keys, 0, m); !m.Polling && n.subscribers[channels[0]] == 0 {
		n.subscribers[channels[0]]++
		n.subscribers[channels[1]]++
	}
}

func (n *node) hangUp(m member) {
	if channels := channelsOf(n.keys, 0, m); n.subscribers[channels[0]] > 0 {
		delete(n.subscribers, channels[0])
		n.subscribers[channels[1]]--
	}
}

func (n *node) allKeys() []string { return append([]string{n.keys[0] + ":expiry"}, n.keys...) }

func (n *node) flush() { server.Client.Del(n.t.Context(), n.allKeys()...) }

func (n *node) save() {
	n.snapshot = map[string]string{}
	for _, key := range n.allKeys() {
		if dump, err := server.Client.Dump(n.t.Context(), key).Result(); err == nil {
			n.snapshot[key] = dump
		}
	}
}

// replace puts a server with the last snapshot, if any, in this one's place.
func (n *node) replace(isPromotion bool) {
	n.flush()
	for key, dump := range n.snapshot {
		testkit.Must(n.t, server.Client.Restore(n.t.Context(), key, 0, dump).Err())
	}
	n.runID, n.wasPromoted, n.subscribers = int(keyCount.Add(1)), isPromotion, map[string]int{}
	if !isPromotion {
		n.started = *n.now
	}
}
