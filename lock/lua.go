package lock

import (
	_ "embed"
	"sync"

	"github.com/redlock-run/redlock-run/internal/conn"
)

var (
	//go:embed lua/store.lua
	storeLua []byte
	//go:embed lua/channels.lua
	channelsLua []byte
	//go:embed lua/history.lua
	historyLua []byte
	//go:embed lua/recover.lua
	recoverLua []byte
	//go:embed lua/admit.lua
	admitLua []byte
	//go:embed lua/acquire.lua
	acquireLua []byte
	//go:embed lua/renew.lua
	renewLua []byte
	//go:embed lua/release.lua
	releaseLua []byte
	//go:embed lua/revoke.lua
	revokeLua []byte
	//go:embed lua/status.lua
	statusLua []byte
	//go:embed lua/main.lua
	mainLua []byte
	//go:embed lua/keep.lua
	keepLua []byte
)

var (
	// One script has all the steps, so that a server needs it sent only once.
	lockScript = sync.OnceValue(func() conn.Script {
		return conn.NewScript(storeLua, channelsLua, historyLua, recoverLua, admitLua,
			acquireLua, renewLua, releaseLua, revokeLua, statusLua, mainLua)
	})
	keepScript = sync.OnceValue(func() conn.Script { return conn.NewScript(keepLua) })
)
