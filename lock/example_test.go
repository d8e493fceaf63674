package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

func Example() {
	var kit testkit.Program // starts a server for this example
	defer kit.Close()
	url := testkit.StartServer(&kit).URL()

	locker, err := lock.Open(lock.Config{URLs: []string{url}})
	if err != nil {
		log.Panic(err)
	}
	defer locker.Close()

	ctx := context.Background()
	lease, err := locker.Acquire(ctx, lock.Request{Key: "report", Wait: time.Minute, Who: lock.Who{Message: "month end"}})
	if err != nil {
		log.Panic(err)
	}

	_, err = locker.Acquire(ctx, lock.Request{Key: "report"})
	if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		fmt.Println("a second caller finds it busy:", busy.Holder.Message)
	}

	exitCode := 0
	select {
	case <-time.After(10 * time.Millisecond): // the work
		fmt.Println("done")
	case <-lease.Lost():
		fmt.Println("stopped:", lease.Err())
		exitCode = 1
	}
	if err := lease.Release(ctx, exitCode); err != nil {
		log.Panic(err)
	}
	// Output:
	// a second caller finds it busy: month end
	// done
}
