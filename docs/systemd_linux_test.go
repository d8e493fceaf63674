//go:build tier2

package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// installScript lays out a host's /etc and /var. Its only units are empty targets, so
// none sets a kernel option or cleans a directory. A service's output goes to a file.
const installScript = `
umask 022
mkdir -p bin var/log var/lib/systemd/timers etc/systemd/system/service.d
cd etc
printf '%s\n' root:x:0:0::/:/bin/sh app:x:1000:1000::/:/bin/sh >passwd
printf '%s\n' root:x:0: app:x:1000: >group
cp ../redlock-run.password .
cd systemd/system
for target in sysinit basic timers network-online; do printf '[Unit]\nDefaultDependencies=no\n' >$target.target; done
printf '[Unit]\nWants=timers.target\n' >multi-user.target
printf '[Service]\nStandardOutput=append:/var/log/%%N\n' >service.d/log.conf
# So that a start that is going to time out does so within the test.
printf '[Manager]\nDefaultTimeoutStartSec=5s\n' >../system.conf`

// bootScript runs systemd as PID 1. Of this machine it sees /usr, read-only,
// and the cgroup $2; and it may not mount, load a module or set the clock.
const bootScript = `
exec bwrap --unshare-pid --unshare-uts --unshare-ipc --unshare-cgroup --as-pid-1 --die-with-parent --info-fd 3 \
  --cap-drop ALL $(printf -- '--cap-add CAP_%s ' CHOWN DAC_OVERRIDE FOWNER KILL SETGID SETPCAP SETUID) \
  --ro-bind /usr /usr $(for dir in bin sbin lib lib64; do echo --symlink usr/$dir /$dir; done) \
  --ro-bind bin /usr/local/bin --ro-bind "$1" /usr/local/bin/redlock-run --bind etc /etc --bind var /var \
  --proc /proc --ro-bind /proc/sys /proc/sys --dev /dev --tmpfs /dev/shm --tmpfs /tmp --tmpfs /run --tmpfs /run/lock \
  --tmpfs /sys --bind "$2" /sys/fs/cgroup \
  --clearenv --setenv container test --setenv SYSTEMD_UNIT_PATH /etc/systemd/system \
  --setenv SYSTEMD_GENERATOR_PATH /none --setenv SYSTEMD_ENVIRONMENT_GENERATOR_PATH /none \
  /lib/systemd/systemd --unit multi-user.target --log-target console 3>&1`

// fleet is hosts that run systemd, on a network of their own with one Redis.
type fleet struct {
	t       *testing.T
	binary  string
	network *testkit.Network
	server  *testkit.Server
}

func newFleet(t *testing.T, binary string) *fleet {
	network := testkit.NewNetwork(t)
	return &fleet{t, binary, network, testkit.Setup{Network: network}.StartServer(t, "requirepass "+password)}
}

// systemdHost is a host whose systemctl and redlock-run run on the booted system.
type systemdHost struct {
	*host
	fleet   *fleet
	machine testkit.Machine
	system  *testkit.Process
}

func (f *fleet) addHost() *systemdHost {
	h := &systemdHost{host: newHost(f.t, f.binary, f.server, 0), fleet: f, machine: f.network.AddMachine()}
	h.start("sh", "-ec", installScript).ExpectExit(0)
	h.write("etc/redlock-run.conf", strings.Replace(h.block("The config file", 0), "redis.internal:6379", f.server.Addr, 1))
	return h
}

func (h *systemdHost) install(unit, text string) {
	testkit.Must(h.t, os.WriteFile(filepath.Join(h.dir, "etc/systemd/system", unit), []byte(text), 0o644))
}

func (h *systemdHost) boot() {
	h.t.Helper()
	cgroup := h.newCgroup()
	h.write("bin/redlock-run", "") // to mount the binary on
	cmd := exec.Command("sh", "-c", bootScript, "boot", h.fleet.binary, cgroup.Name())
	cmd.Dir, cmd.SysProcAttr = h.dir, &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	h.system = h.machine.Start(h.t, cmd)
	pid := strings.TrimSuffix(h.system.Await(`"child-pid":`), ",")
	// Until then, the process may still have this machine's root, and so its systemd.
	h.system.AwaitReady("systemd", func() bool {
		_, err := os.Stat(filepath.Join(cgroup.Name(), "init.scope"))
		return err == nil
	})
	for _, name := range []string{"systemctl", "redlock-run"} {
		h.program(name, fmt.Sprintf(`exec nsenter --target %s --all env -i PATH=/usr/local/bin:/usr/bin %s "$@"`, pid, name))
	}
	h.awaitActive("multi-user.target")
}

// newCgroup makes a cgroup below ours, and removes it with all that systemd has added.
func (h *systemdHost) newCgroup() *os.File {
	mount := h.shell("findmnt --noheadings --first-only --types cgroup2 --output TARGET").Await("")
	dir, err := os.MkdirTemp(mount+h.shell("cat /proc/self/cgroup").Await("0::"), "redlock-run-")
	testkit.Must(h.t, err)
	testkit.Must(h.t, os.Chmod(dir, 0o755))
	cgroup, err := os.Open(dir)
	testkit.Must(h.t, err)
	h.t.Cleanup(func() {
		_ = cgroup.Close()
		testkit.Eventually(h.t, "the cgroup to empty", func() bool {
			_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
				_ = syscall.Rmdir(path) // only a leaf goes, so each pass removes a level
				return nil
			})
			_, err := os.Stat(dir)
			return os.IsNotExist(err)
		})
	})
	return cgroup
}

// crash ends the host without a word to Redis.
func (h *systemdHost) crash() {
	h.fleet.network.Cut(testkit.Path{From: h.machine, To: h.fleet.server.Machine})
	h.system.Kill()
}

func (h *systemdHost) property(unit, name string) string {
	return strings.TrimSpace(h.start("systemctl", "show", "--value", "--property", name, unit).Stdout.All())
}

func (h *systemdHost) awaitActive(unit string) {
	h.t.Helper()
	testkit.Eventually(h.t, unit+" to be active", func() bool { return h.property(unit, "ActiveState") == "active" })
}

// log returns what a service has printed.
func (h *systemdHost) log(service string) string {
	text, _ := os.ReadFile(filepath.Join(h.dir, "var/log", service)) // none until it has started
	return string(text)
}

func (h *systemdHost) awaitScheduler(text string) {
	h.t.Helper()
	testkit.Eventually(h.t, "the scheduler's unit to print "+text, func() bool { return strings.Contains(h.log("scheduler"), text) })
}

func TestTier2SystemdRecipes(t *testing.T) {
	binary := testkit.BuildUnderTest(t)
	for promise, check := range map[string]func(*fleet){
		"timers that catch up run the job once":     checkTimer,
		"a standby takes over":                      checkStandby,
		"a notifying standby boots, and takes over": checkNotifyingStandby,
	} {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			check(newFleet(t, binary))
		})
	}
}

func checkTimer(f *fleet) {
	const section = "A systemd timer"
	var reports []string
	for range 3 {
		h := f.addHost()
		h.install("report.service", h.block(section, 0))
		h.install("report.timer", h.block(section, 1))
		h.program("bin/make-report", `echo "$USER $REDLOCK_TICK"`)
		h.shell("touch -d yesterday var/lib/systemd/timers/stamp-report.timer").ExpectExit(0)
		h.boot()
		h.shell(h.block(section, 2)).ExpectExit(0)
		testkit.Eventually(f.t, "the timer's service to end", func() bool { return h.property("report", "ExecMainCode") == "1" })
		if status := h.property("report", "ExecMainStatus"); status != "0" {
			f.t.Fatalf("the service exited %s: %s", status, h.log("report"))
		}
		reports = slices.AppendSeq(reports, strings.Lines(h.log("report")))
	}
	// There are two if the hour has just changed.
	if len(reports) == 0 || len(reports) > 2 || len(slices.Compact(slices.Clone(reports))) != len(reports) || !strings.HasPrefix(reports[0], "app ") {
		f.t.Errorf("the services printed %q", reports)
	}
}

const standbySection = "A singleton service with a hot standby"

// scheduler takes its time to stop: until the file /var/may-stop is there.
const scheduler = `trap 'echo TERM; stopping=yes' TERM
echo started
until [ "$stopping" ] && [ -e /var/may-stop ]; do
  [ -z "$NOTIFY_SOCKET" ] || systemd-notify --ready WATCHDOG=1
  sleep 0.1
done 2>/dev/null`

// startScheduler boots a host and enables the unit, with any more lines.
func (f *fleet) startScheduler(more string) *systemdHost {
	h := f.addHost()
	h.install("scheduler.service", h.block(standbySection, 0)+more)
	h.program("bin/scheduler", scheduler)
	h.boot()
	h.shell(h.block(standbySection, 1)).ExpectExit(0)
	return h
}

// handOver stops the active host's service, which the standby must not start until it has ended.
func handOver(active, standby *systemdHost) {
	active.t.Helper()
	stop := active.shell("systemctl stop scheduler")
	active.awaitScheduler("TERM")
	if len(standby.status("scheduler").Waiters) != 1 || strings.Contains(standby.log("scheduler"), "started") {
		active.t.Fatalf("the standby did not wait: %s", standby.log("scheduler"))
	}
	active.write("var/may-stop", "")
	stop.ExpectExit(0)
	standby.awaitScheduler("started")
	if log, result := active.log("scheduler"), active.property("scheduler", "Result"); log != "started\nTERM\n" || result != "success" {
		active.t.Errorf("the service stopped with the result %q, and printed %q", result, log)
	}
}

func checkStandby(f *fleet) {
	first := f.startScheduler("")
	first.awaitScheduler("started")
	second := f.startScheduler("")
	second.awaitScheduler("waiting")
	second.awaitActive("scheduler")
	handOver(first, second)

	third := f.startScheduler("")
	third.awaitScheduler("waiting")
	second.crash()
	third.awaitScheduler("started")
}

func checkNotifyingStandby(f *fleet) {
	lines := (&host{t: f.t}).block(standbySection, 2) + "WatchdogSec=5\n"
	active := f.startScheduler(lines)
	active.awaitActive("scheduler")
	standby := f.startScheduler(lines)
	standby.system.Kill()
	standby.boot()

	time.Sleep(7 * time.Second) // past the start's default time limit, and the watchdog's
	for h, want := range map[*systemdHost]string{active: "running", standby: "start"} {
		if state, restarts := h.property("scheduler", "SubState"), h.property("scheduler", "NRestarts"); state != want || restarts != "0" {
			f.t.Fatalf("the unit is in the state %q after %s restarts, want %q: %s", state, restarts, want, h.log("scheduler"))
		}
	}
	handOver(active, standby)
	standby.awaitActive("scheduler")
}
