package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/redlock-run/redlock-run/lock"
)

func (in *invocation) release() error {
	key, token := in.required("key"), in.text("token")
	if in.has("token") == in.has("force") {
		in.reject("release needs either --token T or --force")
	}
	locker, err := in.open(in.settings())
	if err != nil {
		return err
	}
	ctx := context.Background()
	status, err := locker.Status(ctx, key)
	if err != nil {
		return err
	}
	if in.has("force") {
		if token, err = soleToken(status); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(status.Holders, func(h lock.Holder) bool { return h.Token == token && h.Kind == lock.KindRun }) {
		in.log.Info(fmt.Sprintf("telling the job under %q to stop, and waiting until it has", key))
	}

	evicted, err := locker.Evict(ctx, key, token)
	if err != nil {
		return err
	}
	if len(evicted) == 0 {
		return failf(exitFailed, "nothing was released: %q is not held with that token", key)
	}
	for _, holder := range evicted {
		if holder.Kind == lock.KindRun || in.has("force") {
			in.log.Info(fmt.Sprintf("released %q from %s", key, describeHolder(holder)))
		}
	}
	return nil
}

// soleToken returns the token that --force means.
func soleToken(status lock.Status) (string, error) {
	holders := status.Holders
	switch {
	case len(holders) == 0:
		return "", failf(exitFailed, "nothing was released: %q is not held", status.Key)
	case slices.ContainsFunc(holders, func(h lock.Holder) bool { return h.Kind == lock.KindForeign }):
		return "", failf(exitFailed, "nothing was released: redlock-run did not write %q, so it may be application data", status.Key)
	case slices.ContainsFunc(holders, func(h lock.Holder) bool { return h.Token != holders[0].Token }):
		return "", failf(exitFailed, "nothing was released: %q has several holders", status.Key).
			withHint("redlock-run status shows the line that releases each")
	}
	return holders[0].Token, nil
}
