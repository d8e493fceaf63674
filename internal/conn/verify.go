package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrUnverified means that nobody confirms that a server is still the primary, or denies it.
	ErrUnverified = errors.New("neither its replicas nor a majority of its peers confirm that it is still the primary")
	// ErrFailover means that the primary is being replaced, or just has been.
	ErrFailover = errors.New("it is being replaced as the primary")
)

// IsUndisputed is for a primary that no replica can have replaced, since all of them
// have just acknowledged a write. An operator can still put any server in its place,
// so the witnesses take turns to be asked. If this one agrees, also on who the others
// are, none stays connected.
func (r *Route) IsUndisputed(ctx context.Context, addr string, acks int) bool {
	voters := distinct(r.currentView().voters)
	others := slices.DeleteFunc(slices.Clone(voters), func(voter string) bool { return voter == addr })
	if len(others) == 0 {
		return false
	}
	r.turn++
	v := <-r.canvass(ctx, others[r.turn%len(others):][:1])
	if v.err != nil || v.primary != addr || v.replacing != "" || v.replicas > acks {
		return false
	}
	if theirs := distinct(v.voters); !slices.Equal(theirs, voters) {
		// If some have been removed, those that we know may have no majority left.
		return len(theirs) > 1 && len(theirs) < len(voters) && r.verifyAmong(ctx, theirs, addr, 0) == nil
	}
	r.witnesses.dismiss()
	return true
}

// VerifyPrimary returns nil if most Sentinels, or most primaries of the Cluster,
// name addr as the key's primary. A deposed primary does not know that it is one.
//
// Only the Sentinel that leads a failover knows of it until it is done. With a
// linger, the rest of them get that long to say so.
func (r *Route) VerifyPrimary(ctx context.Context, addr string, linger time.Duration) error {
	voters, err := r.voters(ctx)
	if err != nil {
		return Wrap(addr, ErrUnverified)
	}
	return r.verifyAmong(ctx, voters, addr, linger)
}

func (r *Route) verifyAmong(ctx context.Context, voters []string, addr string, linger time.Duration) error {
	incoming, views := r.canvass(ctx, voters), make([]view, 0, len(voters))
	limit := firstTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	var winner view
	for votes := map[string]int{}; winner.primary == ""; {
		if len(views) == len(voters) {
			return Wrap(addr, r.lackOfMajority(ctx, views, addr, limit))
		}
		v := <-incoming
		if v.err == nil && len(v.voters) > len(voters) { // most of those that we knew may be a minority now
			return r.verifyAmong(ctx, v.voters, addr, linger)
		}
		views = append(views, v)
		if votes[v.primary]++; v.err == nil && votes[v.primary] > len(voters)/2 {
			winner = v
		}
	}
	r.follow(winner)
	if winner.primary != addr {
		return Wrap(addr, fmt.Errorf("%w by %s", ErrFailover, winner.primary))
	}
	if linger == 0 || r.server.topology != Sentinel {
		return nil
	}

	views = slices.DeleteFunc(gather(views, incoming, linger), func(v view) bool { return v.err != nil })
	knowsOfFailover := func(v view) bool { return v.replacing == addr || v.primary != addr && v.term > winner.term }
	if slices.ContainsFunc(views, knowsOfFailover) || len(views) < len(voters) && r.hasPromotedReplica(ctx, winner.voters[0], linger) {
		return Wrap(addr, ErrFailover)
	}
	return nil
}

// lackOfMajority lets nothing stand in for the witnesses if most of those that answered
// name another server. Unless that is a primary, they are merely out of date.
func (r *Route) lackOfMajority(ctx context.Context, views []view, addr string, limit time.Duration) error {
	answered := slices.DeleteFunc(views, func(v view) bool { return v.err != nil })
	dissent := slices.DeleteFunc(slices.Clone(answered), func(v view) bool { return v.primary == addr })
	if len(dissent) <= len(answered)/2 {
		return ErrUnverified
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit) // as long as a witness got; a silent one has used ctx up
	defer cancel()
	if r.server.replicationOf(ctx, dissent[0].primary)["role"] != "master" {
		return ErrUnverified
	}
	r.Invalidate()
	return fmt.Errorf("%w by %s", ErrFailover, dissent[0].primary)
}

// hasPromotedReplica asks the replicas that a Sentinel knows of what a silent Sentinel may have done.
func (r *Route) hasPromotedReplica(ctx context.Context, sentinel string, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	replicas := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", r.server.master)
	_ = r.witnesses.ask(ctx, sentinel, replicas) // then there is nobody to ask
	roles := make(chan string, len(replicas.Val()))
	for _, replica := range replicas.Val() {
		go func() { roles <- r.server.replicationOf(ctx, net.JoinHostPort(replica["ip"], replica["port"]))["role"] }()
	}
	for range replicas.Val() {
		if <-roles == "master" {
			return true
		}
	}
	return false
}

// gather fills views with those that arrive in time.
func gather(views []view, incoming <-chan view, limit time.Duration) []view {
	for timeout := time.After(limit); len(views) < cap(views); {
		select {
		case v := <-incoming:
			views = append(views, v)
		case <-timeout:
			return views
		}
	}
	return views
}
