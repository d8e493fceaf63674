// Command bench measures redlock-run beside its peers, on servers of its own,
// and prints Markdown. Run it with scripts/bench; docs/performance.md gives the
// method. It needs Linux.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// A row is one experiment. It adds one or more lines to the report.
type row struct {
	name    string
	group   group
	measure func(*bench)
}

// A group is the rows of one table.
type group string

const (
	peersGroup group = "peers"
	costGroup  group = "cost"
	scaleGroup group = "scale"
	soakGroup  group = "soak"
)

var rows = []row{
	{"handover", peersGroup, (*bench).handOver},
	{"sale", peersGroup, (*bench).flashSale},
	{"uncontended", peersGroup, (*bench).uncontended},
	{"distant", peersGroup, (*bench).distant},
	{"trips", peersGroup, (*bench).roundTrips},
	{"idle", peersGroup, (*bench).idleRequests},
	{"memory", peersGroup, (*bench).peakMemory},
	{"renewals", peersGroup, (*bench).renewals},
	{"script", costGroup, (*bench).renewalScript},
	{"replication", costGroup, (*bench).renewalBytes},
	{"holder", costGroup, (*bench).holderAlone},
	{"holder-sentinel", costGroup, (*bench).holderUnderSentinel},
	{"holder-polling", costGroup, (*bench).holderWithoutChannels},
	{"holder-cluster", costGroup, (*bench).holderOnClusters},
	{"guard", costGroup, (*bench).idleGuard},
	{"killed", costGroup, (*bench).killedWaiters},
	{"pool", costGroup, (*bench).fullPool},
	{"first-use", costGroup, (*bench).firstUse},
	{"plain", scaleGroup, (*bench).plain},
	{"tls", scaleGroup, (*bench).tls},
	{"sentinel", scaleGroup, (*bench).sentinel},
	{"cluster", scaleGroup, (*bench).cluster},
	{"quorum", scaleGroup, (*bench).quorum},
	{"slots", scaleGroup, (*bench).slots},
	{"shared", scaleGroup, (*bench).shared},
	{"once-per", scaleGroup, (*bench).oncePer},
	{"cron", scaleGroup, (*bench).cron},
	{"redisson", scaleGroup, (*bench).redisson},
	{"local", scaleGroup, (*bench).local},
	{"keys", scaleGroup, (*bench).severalKeys},
	{"status", scaleGroup, (*bench).status},
	{"history", scaleGroup, (*bench).history},
	{"cancel", scaleGroup, (*bench).cancel},
	{"list", scaleGroup, (*bench).list},
	{"waiters", scaleGroup, (*bench).longQueue},
	{"fleet", soakGroup, (*bench).fleetAlone},
	{"fleet-sentinel", soakGroup, (*bench).fleetUnderSentinel},
}

func (r row) isCalled(name string) bool { return name == r.name || group(name) == r.group }

type options struct {
	binary, chart string
	peers         []toolName
	rounds        int
	soak          time.Duration
	rows          []row
}

func main() {
	options, err := parseOptions()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	t := new(testkit.Program)
	defer t.Close()
	b := newBench(t, options)
	t.Cleanup(func() { fmt.Print(b.report.markdown()) }) // a failed row still leaves the earlier ones

	for _, row := range options.rows {
		if row.group == peersGroup || row.group == scaleGroup {
			b.warmUp()
		}
		start := time.Now()
		b.within(row.measure)
		fmt.Fprintf(os.Stderr, "measured %s in %.1f s\n", row.name, time.Since(start).Seconds())
	}
	if options.chart != "" {
		testkit.Must(t, os.WriteFile(options.chart, []byte(chart(b.report.peers)), 0o644))
	}
}

func parseOptions() (options, error) {
	o := options{peers: peerNames}
	flag.StringVar(&o.binary, "binary", "", "measure this `file`, not a fresh release build")
	flag.StringVar(&o.chart, "chart", "", "write an SVG chart of the peers' rows to this `file`")
	flag.IntVar(&o.rounds, "rounds", 3, "repeat each measurement in proportion to this `number`")
	flag.DurationVar(&o.soak, "soak", 10*time.Minute, "run each fleet for this `duration`")
	flag.Func("peers", fmt.Sprintf("compare with this comma-separated `list` only: some of %s, or none", peerNames), func(list string) (err error) {
		o.peers, err = parsePeers(list)
		return err
	})
	flag.Usage = usage
	flag.Parse()

	if o.rounds < 1 {
		return o, fmt.Errorf("-rounds must be at least 1, not %d", o.rounds)
	}
	if o.soak < time.Second {
		return o, fmt.Errorf("-soak must be at least 1s, not %v", o.soak)
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{string(peersGroup), string(costGroup), string(scaleGroup)}
	}
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.isCalled(name) }) {
			return o, fmt.Errorf("no row or group is called %q; see -help, and put options first", name)
		}
	}
	for _, r := range rows {
		if slices.ContainsFunc(names, r.isCalled) {
			o.rows = append(o.rows, r)
		}
	}
	return o, nil
}

func parsePeers(list string) (peers []toolName, err error) {
	if list == "none" {
		return nil, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(peerNames, toolName(name)) {
			return nil, fmt.Errorf("no peer is called %q", name)
		}
		peers = append(peers, toolName(name))
	}
	return peers, nil
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: scripts/bench [options] [GROUP|ROW...]\n\nGroups and their rows (default: all but soak):")
	for i, r := range rows {
		if i == 0 || r.group != rows[i-1].group {
			fmt.Fprintf(os.Stderr, "\n  %-6s", r.group+":")
		}
		fmt.Fprint(os.Stderr, " ", r.name)
	}
	fmt.Fprint(os.Stderr, "\n\nOptions:\n")
	flag.PrintDefaults()
}
