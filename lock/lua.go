package lock

import (
	"embed"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/redlock-run/redlock-run/internal/conn"
)

//go:embed lua
var luaFiles embed.FS

// Redis has no require. This one runs a module when it is first asked for, so a
// step pays only for the modules that it uses. Two have run already.
const luaLoader = `local modules, loaded = {}, {clock = clock, head = head}
local function require(name)
  if loaded[name] == nil then loaded[name] = modules[name]() end
  return loaded[name]
end
`

// lockScript has all the steps, so that a server needs it sent only once.
var lockScript = sync.OnceValue(func() *conn.Script {
	const clock, head = "lua/clock.lua", "lua/head.lua"
	parts := []conn.Part{
		glue("local clock = (function()\n"), luaFile(clock), glue("end)()\n"),
		glue("local head = (function(...)\n"), luaFile(head), glue("end)(clock.now)\n"),
		glue("if not head then return 'extended' end\n" + luaLoader),
	}
	files, _ := fs.Glob(luaFiles, "lua/*.lua") // the patterns are sound
	steps, _ := fs.Glob(luaFiles, "lua/steps/*.lua")
	for _, path := range append(files, steps...) {
		if path != clock && path != head {
			module := luaFile(path)
			name := strings.ReplaceAll(strings.TrimSuffix(module.File, ".lua"), "/", ".")
			parts = append(parts, glue("modules['"+name+"'] = function()\n"), module, glue("end\n"))
		}
	}
	return conn.NewScript(append(parts, glue("return require 'main'\n")))
})

func luaFile(path string) conn.Part {
	text, _ := luaFiles.Open(path) // ReadFile would copy it
	return conn.Part{File: strings.TrimPrefix(path, "lua/"), Text: text.(io.ReaderAt)}
}

func glue(text string) conn.Part { return conn.Part{File: "lua.go", Text: strings.NewReader(text)} }
