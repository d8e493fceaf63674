// Package sale runs a flash sale: a crowd of processes that each read a stock
// from a file and write it back less one, which is safe only under a lock.
package sale

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// The size of a sale.
const (
	Stock  = 100
	Buyers = 800
	AtOnce = 200
)

// Checkout is a pause long enough for buyers with no lock to collide on any machine.
const Checkout = 5 * time.Millisecond

const exitBusy = 75

// buyerScript takes the stock's file and the seconds that a checkout lasts. It
// writes in place, since a rival would find a truncated file empty.
const buyerScript = `
echo enter
read -r left <"$1"
if [ "$left" -gt 0 ]; then
	[ "$2" = 0 ] || sleep "$2"
	printf '%-9d\n' $((left - 1)) 1<>"$1"
	echo buy
fi
echo leave`

// Result is how a sale went. If it was sound, Sold + Left is Stock.
type Result struct {
	Sold, Left int
	// Served buyers got to see the stock. Refused ones found the lock busy.
	Served, Refused int
	// Overlaps counts the buyers who entered while another was inside.
	Overlaps int
	Elapsed  time.Duration
}

// Run holds one sale. Each buyer's command follows the words that wrapper
// returns for it, and pauses for checkout between its read and its write.
func Run(t testkit.T, checkout time.Duration, wrapper func(buyer int) []string) Result {
	t.Helper()
	s := openShop(t, checkout)
	return s.hold(func(buyer int) error { return s.serve(wrapper(buyer)) })
}

// shop is the files of one sale.
type shop struct {
	t                  testkit.T
	stock              string
	ledger, complaints *os.File
	job, env           []string
}

func openShop(t testkit.T, checkout time.Duration) shop {
	t.Helper()
	dir := t.TempDir()
	stock := filepath.Join(dir, "stock")
	testkit.Must(t, os.WriteFile(stock, fmt.Appendln(nil, Stock), 0o600))
	return shop{
		t: t, stock: stock, ledger: testkit.OpenLog(t, dir, "ledger"), complaints: testkit.OpenLog(t, dir, "complaints"),
		job: []string{"/bin/sh", "-c", buyerScript, "buyer", stock, fmt.Sprint(checkout.Seconds())}, env: testkit.Env(),
	}
}

// serve runs one buyer's command, after the wrapper's words.
func (s shop) serve(wrapper []string) error {
	argv := slices.Concat(wrapper, s.job)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, s.ledger, s.complaints
	return cmd.Run()
}

func (s shop) hold(visit func(buyer int) error) Result {
	t := s.t
	t.Helper()
	start := time.Now()
	outcomes := crowd(visit)
	result := Result{Elapsed: time.Since(start)}

	for buyer, err := range outcomes {
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitBusy {
			result.Refused++
		} else if err != nil {
			t.Fatalf("buyer %d: %v\nall buyers' stderr:\n%s", buyer, err, testkit.Read(t, s.complaints.Name()))
		}
	}
	result.tally(testkit.Read(t, s.ledger.Name()))
	left, err := strconv.Atoi(strings.TrimSpace(testkit.Read(t, s.stock)))
	testkit.Must(t, err)
	result.Left = left
	return result
}

// crowd calls visit for every buyer, AtOnce at a time.
func crowd(visit func(buyer int) error) []error {
	outcomes := make([]error, Buyers)
	var arrived atomic.Int32
	var group sync.WaitGroup
	for range AtOnce {
		group.Go(func() {
			for n := arrived.Add(1); n <= Buyers; n = arrived.Add(1) {
				outcomes[n-1] = visit(int(n - 1))
			}
		})
	}
	group.Wait()
	return outcomes
}

func (r *Result) tally(ledger string) {
	inside := 0
	for event := range strings.FieldsSeq(ledger) {
		switch event {
		case "enter":
			if inside++; inside > 1 {
				r.Overlaps++
			}
		case "buy":
			r.Sold++
		case "leave":
			inside--
			r.Served++
		}
	}
}
