package lock

import (
	"context"
	"errors"
	"maps"
	"slices"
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
// A lock that is damaged, or in a later format, is listed with its Err.
func (l *Locker) List(ctx context.Context, pattern string) ([]Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := l.quorum("")
	defer q.close()
	found := make([]map[string]answer, len(q))
	t := q.poll(ctx, listLimit, fullLinger, func(ctx context.Context, in *instance) (reply, error) {
		var err error
		found[slices.Index(q, in)], err = in.list(ctx, pattern)
		return reply{}, err
	})
	if err := q.failure(t); err != nil {
		return nil, err
	}

	answered := t.answered()
	views := map[string]tally{}
	for i, a := range answered {
		for key, view := range found[slices.Index(q, a.instance)] {
			if views[key] == nil {
				views[key] = make(tally, len(answered))
			}
			views[key][i] = view
		}
	}
	statuses := make([]Status, 0, len(views))
	for _, key := range slices.Sorted(maps.Keys(views)) {
		if err := q.failure(views[key]); err != nil {
			statuses = append(statuses, Status{Key: key, Err: err})
		} else {
			statuses = append(statuses, q.merge(key, views[key].answered()))
		}
	}
	return statuses, nil
}

func (in *instance) list(ctx context.Context, pattern string) (map[string]answer, error) {
	lookup, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	primaries, err := in.route.Primaries(lookup)
	if err != nil {
		return nil, err
	}
	replies := map[string]answer{}
	for _, addr := range primaries {
		keys, err := scanLocks(ctx, in.server.Node(addr), pattern)
		if err != nil {
			return nil, conn.Wrap(addr, err)
		}
		for batch := range slices.Chunk(keys, statusBatch) {
			if err := in.describe(ctx, addr, batch, replies); err != nil {
				return nil, err
			}
		}
	}
	return replies, nil
}

func scanLocks(ctx context.Context, node *redis.Client, pattern string) ([]string, error) {
	var locks []string
	for cursor := uint64(0); ; {
		page, cancel := context.WithTimeout(ctx, attemptLimit)
		names, next, err := node.Scan(page, cursor, pattern+companionMark+"*", scanBatch).Result()
		cancel()
		for _, name := range names {
			if key, ok := ownerOf(name); ok {
				locks = append(locks, key)
			}
		}
		if cursor = next; err != nil || cursor == 0 {
			slices.Sort(locks)
			return slices.Compact(locks), err
		}
	}
}

// describe adds the status of each key, asking for all in one pipeline.
func (in *instance) describe(ctx context.Context, addr string, keys []string, replies map[string]answer) error {
	ctx, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	calls, cmds := make([]conn.Call, len(keys)), make([]*redis.StringCmd, len(keys))
	pipe := in.server.Node(addr).Pipeline()
	for i, key := range keys {
		calls[i] = step{Name: "status", DB: in.server.DB()}.call(declaredKeys(key))
		cmds[i] = calls[i].Command(ctx, i == 0)
		_ = pipe.Process(ctx, cmds[i]) // only queues it
	}
	_, _ = pipe.Exec(ctx) // each command has its own error

	for i, key := range keys {
		result := conn.Result{Text: cmds[i].Val()}
		err := conn.Wrap(addr, lockScript().Explain(cmds[i].Err()))
		if errors.Is(err, ErrUnavailable) && !conn.IsTooNew(err) { // the key may have moved
			route := in.server.Route(key)
			result, err = route.Eval(ctx, calls[i])
			route.Close()
		}
		if conn.IsKeyRefused(err) {
			continue // someone else's lock
		}
		var r reply
		if err == nil {
			r, err = decodeReply(result.Text)
		}
		if err = conn.Wrap(addr, err); err != nil && !errors.Is(err, ErrScript) && !conn.IsTooNew(err) {
			return err
		}
		replies[key] = answer{reply: r, err: err}
	}
	return nil
}
