// Job is the command that chaos runs under a lock. Each of its processes
// appends a heartbeat to a journal, so that even a killed one has a last-seen time.
//
//	job -journal FILE -call N -for D [-stubborn] [-child KIND] [-- COMMAND...]
//
// It runs COMMAND beside itself, and waits for it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redlock-run/redlock-run/chaos/history"
)

const beatInterval = 10 * time.Millisecond

var (
	journal  = flag.String("journal", "", "the file to append beats to")
	call     = flag.Int("call", 0, "the call that this process belongs to")
	length   = flag.Duration("for", 0, "how long to work")
	stubborn = flag.Bool("stubborn", false, "ignore TERM")
	child    = flag.String("child", "", `keep a stubborn child in our "group", or in a "session" of its own`)
)

func main() {
	flag.Parse()
	if *stubborn {
		signal.Ignore(syscall.SIGTERM)
	}
	beat := heart()
	beat()
	defer beat()
	go func() {
		for range time.Tick(beatInterval) {
			beat()
		}
	}()
	fmt.Println(history.Running)
	done := time.After(*length)

	if *child != "" {
		defer keepChild(*child == "session")()
	}
	if flag.NArg() > 0 {
		_ = start(exec.Command(flag.Arg(0), flag.Args()[1:]...)).Wait() // a fault may well end it
	}
	<-done
}

// heart returns a function that records one beat, in one atomic write.
func heart() func() {
	file, err := os.OpenFile(*journal, os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	grant := history.Grant{Token: os.Getenv("REDLOCK_TOKEN")}
	grant.Fence, err = strconv.ParseInt(os.Getenv("REDLOCK_FENCE"), 10, 64)
	must(err)
	if slot, isSet := os.LookupEnv("REDLOCK_SLOT"); isSet {
		grant.Slot, err = strconv.Atoi(slot)
		must(err)
	}
	return func() {
		_, err := fmt.Fprint(file, history.Beat{Call: *call, Grant: grant, At: history.Now()})
		must(err)
	}
}

// keepChild starts a child that only KILL ends, and returns a function that
// ends it: what a job leaves behind when it exits by itself is a daemon.
func keepChild(inOwnSession bool) (end func()) {
	cmd := exec.Command(os.Args[0], "-journal", *journal, "-call", strconv.Itoa(*call), "-for", "2m", "-stubborn")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: inOwnSession}
	start(cmd)
	time.AfterFunc(time.Second, func() { fmt.Println(history.Mature) })
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

func start(cmd *exec.Cmd) *exec.Cmd {
	awaitArming()
	cmd.Stderr = os.Stderr
	must(cmd.Start())
	return cmd
}

// awaitArming keeps to limit (c): a child that is forked before the wrapper has
// armed our group could outlive it. A wrapper that forwards signals has done so.
func awaitArming() {
	echo := make(chan os.Signal, 1)
	signal.Notify(echo, syscall.SIGWINCH)
	wrapper := os.Getppid()
	if session(wrapper) != session(0) {
		return // we are an orphan already, and must not signal whoever adopted us
	}
	for {
		must(syscall.Kill(wrapper, syscall.SIGWINCH))
		select {
		case <-echo:
			return
		case <-time.After(beatInterval):
		}
	}
}

func session(pid int) int {
	id, _ := unix.Getsid(pid) // one that has ended is in none
	return id
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
