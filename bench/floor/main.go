// Command floor shows how fast a program of redlock-run's shape can be. It has the
// same main libraries, nine signal handlers, a subscription, two trivial scripts
// and a fork. It is no safe lock: it has no lease, and guards nothing.
//
//	floor --redis URL --key NAME (-- COMMAND [ARG...] | -c LINE)
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/google/uuid"
	"github.com/mattn/go-shellwords"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/urfave/cli/v2"
)

// The lock is a list of tokens. The first holds it, and each has a channel of that name.
var (
	join  = redis.NewScript(`return redis.call('RPUSH', KEYS[1], ARGV[1])`)
	leave = redis.NewScript(`redis.call('LPOP', KEYS[1])
		local successor = redis.call('LINDEX', KEYS[1], 0)
		return successor and redis.call('PUBLISH', successor, '') or 0`)
)

func main() {
	runtime.GOMAXPROCS(1)
	app := &cli.App{
		Flags:  []cli.Flag{&cli.StringFlag{Name: "redis"}, &cli.StringFlag{Name: "key"}, &cli.StringFlag{Name: "c"}},
		Action: run,
	}
	check(app.Run(os.Args))
}

func run(c *cli.Context) error {
	argv := c.Args().Slice()
	if len(argv) == 0 { // no row uses -c: it is here so that go-shellwords is linked, as in redlock-run
		argv = must(shellwords.Parse(c.String("c")))
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGPIPE, syscall.SIGCHLD)

	client, key := connect(c.String("redis")), c.String("key")
	acquire(c.Context, client, key)
	pid := must(syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}}))
	var status syscall.WaitStatus
	must(syscall.Wait4(pid, &status, 0, nil))
	check(leave.Run(c.Context, client, []string{key}).Err())
	os.Exit(status.ExitStatus())
	return nil
}

func acquire(ctx context.Context, client *redis.Client, key string) {
	token, subscribed := uuid.NewString(), make(chan *redis.PubSub, 1)
	go func() { subscribed <- client.Subscribe(ctx, token) }()
	place := must(join.Run(ctx, client, []string{key}, token).Int())
	subscription := <-subscribed
	if place == 1 {
		return
	}
	must(subscription.Receive(ctx))
	if must(client.LIndex(ctx, key, 0).Result()) != token { // our turn may have come before we listened
		must(subscription.ReceiveMessage(ctx))
	}
}

// connect leaves out every round trip of go-redis's handshake but AUTH.
func connect(url string) *redis.Client {
	options := must(redis.ParseURL(url))
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	client := redis.NewClient(options)
	client.AddHook(noHello{})
	return client
}

// noHello answers HELLO as a server that does not know it would.
type noHello struct{}

func (noHello) Error() string { return "ERR unknown command" }
func (noHello) RedisError()   {}

func (noHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h noHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return h
		}
		return next(ctx, cmd)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
