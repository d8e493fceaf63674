package conn

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// explainHangUp tells a refusal from an outage. A proxy such as twemproxy refuses
// a command by closing the connection, so if cmd failed that way, it is tried once
// more where PING has just been answered. A second hang-up satisfies [IsForbidden].
func (s *Server) explainHangUp(ctx context.Context, addr string, cmd redis.Cmder, err error) error {
	if !isHangUp(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, firstTimeout)
	defer cancel()
	client := s.newClient(addr, s.db, s.login, s.dialerFor(addr))
	defer client.Close()
	if client.Ping(ctx).Err() != nil || !isHangUp(client.Do(ctx, cmd.Args()...).Err()) {
		return err
	}
	return Reply(strings.ToUpper(cmd.Name()) + " is not supported: the server hangs up on it")
}

func isHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// explainHangUps applies explainHangUp to each command of a client.
func (s *Server) explainHangUps(addr string) processHook {
	return func(next redis.ProcessHook) redis.ProcessHook {
		return func(ctx context.Context, cmd redis.Cmder) error {
			return s.explainHangUp(ctx, addr, cmd, next(ctx, cmd))
		}
	}
}
