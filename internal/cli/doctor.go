package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redlock-run/redlock-run/internal/doctor"
	"github.com/redlock-run/redlock-run/lock"
)

type reportJSON struct {
	OK       bool             `json:"ok"`
	Findings []doctor.Finding `json:"findings"`
}

func (in *invocation) doctor() error {
	s := in.settings()
	request := lock.Request{
		Key: "redlock-run", TTL: in.duration("ttl", lock.MinTTL, lock.MaxTTL), Replicas: s.replicas, Who: in.who("doctor"),
	}
	if in.has("key") {
		request.Key = in.text("key")
	}
	if in.err != nil {
		return in.err
	}
	findings, err := doctor.Examine(context.Background(), s.Config, request)
	if err != nil {
		return err
	}
	chosen := doctor.Finding{Check: "settings", Level: doctor.OK, Detail: s.provenance()}
	if s.origin == "" {
		chosen.Level = doctor.Warn
		chosen.Remedy = "a Redis on each host guards nothing across hosts; set REDLOCK_REDIS in " + defaultConfig
	}
	findings = slices.Insert(findings, 0, chosen)

	isOK := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fail })
	if in.has("json") {
		err = outputJSON(reportJSON{isOK, findings})
	} else {
		err = output(describeFindings(findings))
	}
	if err == nil && !isOK {
		return failf(exitFailed, "a check failed")
	}
	return err
}

func describeFindings(findings []doctor.Finding) string {
	var out strings.Builder
	var server string
	for _, f := range findings {
		if f.Server != server {
			server = f.Server
			fmt.Fprintln(&out, strings.TrimSuffix("\n"+printable(server), "\n"))
		}
		fmt.Fprintf(&out, "%-5s %-12s %s\n", f.Level, f.Check, printable(f.Detail))
		if f.Remedy != "" {
			fmt.Fprintf(&out, "%-18s remedy: %s\n", "", printable(f.Remedy))
		}
	}
	return out.String()
}
