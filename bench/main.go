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
	name, group string
	measure     func(*bench)
}

var rows = []row{
	{"handover", "peers", (*bench).handOver},
	{"sale", "peers", (*bench).flashSale},
	{"uncontended", "peers", (*bench).uncontended},
	{"trips", "peers", (*bench).roundTrips},
	{"idle", "peers", (*bench).idleRequests},
	{"memory", "peers", (*bench).peakMemory},
	{"plain", "scale", (*bench).plain},
	{"tls", "scale", (*bench).tls},
	{"sentinel", "scale", (*bench).sentinel},
	{"cluster", "scale", (*bench).cluster},
	{"quorum", "scale", (*bench).quorum},
	{"slots", "scale", (*bench).slots},
	{"shared", "scale", (*bench).shared},
	{"once-per", "scale", (*bench).oncePer},
	{"local", "scale", (*bench).local},
	{"status", "scale", (*bench).status},
	{"list", "scale", (*bench).list},
	{"waiters", "scale", (*bench).longQueue},
	{"renewals", "soak", (*bench).renewals},
}

func (r row) isCalled(name string) bool { return name == r.name || name == r.group }

type options struct {
	binary, chart string
	peers         []toolName
	rounds        int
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
		start := time.Now()
		b.run(row)
		fmt.Fprintf(os.Stderr, "measured %s in %.1f s\n", row.name, time.Since(start).Seconds())
	}
	if options.chart != "" {
		testkit.Must(t, os.WriteFile(options.chart, []byte(chart(b.report.comparisons)), 0o644))
	}
}

func parseOptions() (options, error) {
	o := options{peers: peerNames}
	flag.StringVar(&o.binary, "binary", "", "measure this `file`, not a fresh release build")
	flag.StringVar(&o.chart, "chart", "", "write an SVG chart of the peers' rows to this `file`")
	flag.IntVar(&o.rounds, "rounds", 3, "repeat each measurement in proportion to this `number`")
	flag.Func("peers", "compare with this `list` only: some of flock,etcdctl,redsync, or none", func(list string) (err error) {
		o.peers, err = parsePeers(list)
		return err
	})
	flag.Usage = usage
	flag.Parse()

	if o.rounds < 1 {
		return o, fmt.Errorf("-rounds must be at least 1, not %d", o.rounds)
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"peers", "scale"} // the soak takes three minutes, and a quiet machine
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
	fmt.Fprint(os.Stderr, "usage: scripts/bench [options] [GROUP|ROW...]\n\nGroups and their rows (default: peers and scale):")
	for i, r := range rows {
		if i == 0 || r.group != rows[i-1].group {
			fmt.Fprintf(os.Stderr, "\n  %-6s", r.group+":")
		}
		fmt.Fprint(os.Stderr, " ", r.name)
	}
	fmt.Fprint(os.Stderr, "\n\nOptions:\n")
	flag.PrintDefaults()
}
