package lock

import (
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

func FuzzCompanionsShareTheLocksSlot(f *testing.F) {
	for _, key := range []string{"job", "{job}", "a{b}c", "a}b", "a{b", "a{}b", "{}{x}", "}{", "{{}}", "\xff{", strings.Repeat("{", MaxKey)} {
		f.Add(key)
	}
	node := testkit.StartServer(f, "cluster-enabled yes").Client
	f.Fuzz(func(t *testing.T, key string) {
		if validateKey(key) != nil {
			return
		}
		for _, name := range declaredKeys(key) {
			slot, err := node.ClusterKeySlot(t.Context(), name).Result()
			if err != nil || int(slot) != conn.Slot(key) || !strings.HasPrefix(name, key) {
				t.Fatalf("%q is in slot %d, and %q in %d (%v)", key, conn.Slot(key), name, slot, err)
			}
		}
		if owner, ok := ownerOf(Keys(key)[1]); !ok || owner != key {
			t.Fatalf("the state of %q seems to belong to %q", key, owner)
		}
	})
}
