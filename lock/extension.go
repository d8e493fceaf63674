package lock

import (
	"strconv"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/conn"
)

// extension remembers a renewal that lua/head.lua can repeat. The same request,
// on a lease with the same stamp, has the same answer.
type extension struct {
	request string
	reply   reply
	until   Instant
}

// run gets a step's answer from eval.
func (e *extension) run(request step, keys []string, eval func(conn.Call) (string, error)) (reply, error) {
	call := request.call(keys)
	if me := request.Member; e.reply.Stamp != "" && call.Args[0] == e.request && !e.until.Passed() {
		call.Args = append(call.Args, me.ID, strconv.FormatInt(me.TTL, 10), e.reply.Stamp)
		if !me.Polling {
			call.Args = append(call.Args, channelsOf(keys, request.DB, *me)[0])
		}
	}
	text, err := eval(call)
	switch {
	case err != nil:
		return reply{}, err
	case text == "extended" && len(call.Args) > 1:
		return e.reply, nil
	}
	*e = extension{request: call.Args[0], until: clock.Now().Add(stampLife)}
	e.reply, err = decodeReply(text)
	return e.reply, err
}
