package lock

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/conn"
)

const (
	scanBatch   = 5000 // keys examined by one SCAN: a few milliseconds of the server's time
	statusBatch = 250
	listLimit   = time.Hour
)

// List describes every lock whose name matches a Redis glob and that is held
// or has a history, sorted by name. It walks the whole keyspace with SCAN.
func (l *Locker) List(ctx context.Context, pattern string) ([]Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := l.panel("")
	found := make([]map[string]reply, len(p))
	t := p.poll(ctx, listLimit, fullLinger, func(ctx context.Context, s *seat) (reply, error) {
		var err error
		found[slices.Index(p, s)], err = s.list(ctx, pattern)
		return reply{}, err
	})
	if err := p.failure(t); err != nil {
		return nil, err
	}

	answered := t.answered()
	views := map[string]tally{}
	for i, a := range answered {
		for key, r := range found[slices.Index(p, a.seat)] {
			if views[key] == nil {
				views[key] = make(tally, len(answered))
			}
			views[key][i].reply = r
		}
	}
	statuses := make([]Status, 0, len(views))
	for _, key := range slices.Sorted(maps.Keys(views)) {
		statuses = append(statuses, p.merge(key, views[key]))
	}
	return statuses, nil
}

func (s *seat) list(ctx context.Context, pattern string) (map[string]reply, error) {
	lookup, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	primaries, err := s.route.Primaries(lookup)
	if err != nil {
		return nil, err
	}
	replies := map[string]reply{}
	for _, addr := range primaries {
		keys, err := scanLocks(ctx, s.server.Node(addr), pattern)
		if err != nil {
			return nil, conn.Wrap(addr, err)
		}
		for batch := range slices.Chunk(keys, statusBatch) {
			if err := s.describe(ctx, addr, batch, replies); err != nil {
				return nil, err
			}
		}
	}
	return replies, nil
}

func scanLocks(ctx context.Context, node *redis.Client, pattern string) ([]string, error) {
	var locks []string
	for cursor := uint64(0); ; {
		page, cancel := context.WithTimeout(ctx, askPatience)
		names, next, err := node.Scan(page, cursor, pattern+stateSuffix+"*", scanBatch).Result()
		cancel()
		for _, name := range names {
			if key, ok := ownerOfState(name); ok {
				locks = append(locks, key)
			}
		}
		if cursor = next; err != nil || cursor == 0 {
			return locks, err
		}
	}
}

// describe adds the status of each key, asking for all in one pipeline.
func (s *seat) describe(ctx context.Context, addr string, keys []string, replies map[string]reply) error {
	ctx, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	calls, cmds := make([]conn.Call, len(keys)), make([]*redis.StringCmd, len(keys))
	pipe := s.server.Node(addr).Pipeline()
	for i, key := range keys {
		calls[i] = step{Name: "status", DB: s.server.DB()}.call(Keys(key))
		cmds[i] = calls[i].Command(ctx, i == 0)
		_ = pipe.Process(ctx, cmds[i]) // only queues it
	}
	_, _ = pipe.Exec(ctx) // each command has its own error

	for i, key := range keys {
		result := conn.Result{Text: cmds[i].Val()}
		var err error
		if cmds[i].Err() != nil { // the key may have moved
			result, err = s.server.Route(key).Eval(ctx, calls[i])
		}
		if errors.Is(err, ErrDenied) && strings.Contains(err.Error(), " key") {
			continue // someone else's lock
		}
		if err == nil {
			replies[key], err = decodeReply(result.Text)
		}
		if err != nil {
			return conn.Wrap(addr, err)
		}
	}
	return nil
}
