package lock

import (
	"slices"
	"strconv"
	"strings"

	"github.com/redlock-run/redlock-run/internal/conn"
)

const companionMark = ":redlock-run:"

// Keys returns the Redis keys of a lock: its own, then its state, its leases,
// its queue and its backup. All begin with the lock's name and share its Cluster slot.
func Keys(key string) []string {
	return []string{
		key,
		companion(key, companionMark+"state"),
		companion(key, companionMark+"leases"),
		companion(key, companionMark+"queue"),
		companion(key, companionMark+"backup"),
	}
}

// declaredKeys are what a script is given: those, and one that never exists. While
// a slot migrates, a Cluster would start a script whose keys are all there, and break
// it off once it had emptied one. With a key missing, it refuses the whole script.
func declaredKeys(key string) []string {
	return append(Keys(key), companion(key, companionMark+"absent"))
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

// ownerOf returns the lock that a companion key belongs to.
func ownerOf(name string) (string, bool) {
	key, _, found := strings.Cut(name, companionMark)
	return key, found && validateKey(key) == nil && slices.Contains(Keys(key), name)
}
