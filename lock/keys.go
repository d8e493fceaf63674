package lock

import (
	"strconv"
	"strings"

	"github.com/redlock-run/redlock-run/internal/conn"
)

const (
	companionMark = ":redlock-run:"
	stateSuffix   = companionMark + "state"
)

// Keys returns the Redis keys of a lock: its own, then its state, its leases
// and its queue. All begin with the lock's name and share its Cluster slot.
func Keys(key string) []string {
	return []string{
		key,
		companion(key, stateSuffix),
		companion(key, companionMark+"leases"),
		companion(key, companionMark+"queue"),
	}
}

func companion(key, suffix string) string {
	if _, tagged := conn.HashTag(key); tagged {
		return key + suffix
	}
	if !strings.ContainsAny(key, "{}") {
		return key + suffix + "{" + key + "}"
	}
	// Stray braces cannot be wrapped in a tag, so find a number that lands in the slot.
	slot := conn.Slot(key)
	for n := 0; ; n++ {
		if name := key + suffix + "{" + strconv.Itoa(n) + "}"; conn.Slot(name) == slot {
			return name
		}
	}
}

// ownerOfState returns the lock that a state key belongs to.
func ownerOfState(stateKey string) (string, bool) {
	key, _, found := strings.Cut(stateKey, stateSuffix)
	return key, found && validateKey(key) == nil && companion(key, stateSuffix) == stateKey
}
