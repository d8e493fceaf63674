// Command probe is a job that reports what happens to it.
//
//	probe hold          print "ready" and the grant, and run until stdin ends
//	probe signals       the same, and print each signal that arrives
//	probe beat FILE     as hold, but ignore TERM, HUP and stdin, and append the time to FILE every 2 ms
//	probe now           print the time
//	probe work FILE D   hold FILE for D (or "stdin"), and log the fence and $LABEL, after OVERLAP if another probe holds it
//	probe refuse-prctl COMMAND...   run the command as a sandbox that forbids prctl would (Linux only)
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

func main() {
	switch os.Args[1] {
	case "hold":
		hold()
	case "signals":
		signals()
	case "beat":
		beat(os.Args[2])
	case "now":
		fmt.Println("now", time.Now().UnixNano())
	case "work":
		work(os.Args[2], os.Args[3])
	case "refuse-prctl":
		log.Fatal(refusePrctl(os.Args[2:]))
	}
}

func ready() {
	fmt.Println("ready", os.Getpid(), os.Getenv("REDLOCK_TOKEN"), os.Getenv("REDLOCK_FENCE"), os.Getenv("REDLOCK_SLOT"))
}

func hold() {
	ready()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func signals() {
	caught := make(chan os.Signal, 64)
	unasked := []syscall.Signal{syscall.SIGURG, syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU}
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !slices.Contains(unasked, sig) {
			signal.Notify(caught, sig)
		}
	}
	go func() {
		for sig := range caught {
			fmt.Printf("signal %d.\n", sig)
		}
	}()
	hold()
}

func beat(path string) {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	file := open(path)
	fmt.Fprintln(file, time.Now().UnixNano())
	ready()
	for range 60_000 { // a probe that escapes still ends
		time.Sleep(2 * time.Millisecond)
		fmt.Fprintln(file, time.Now().UnixNano())
	}
}

func work(path, length string) {
	file := open(path)
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		fmt.Fprintln(file, "OVERLAP")
	}
	fmt.Fprintln(file, os.Getenv("REDLOCK_FENCE"), os.Getenv("LABEL"))
	ready()
	if d, err := time.ParseDuration(length); err == nil {
		time.Sleep(d)
	} else {
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	_ = file.Close()
}

func open(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		log.Fatal(err)
	}
	return file
}
