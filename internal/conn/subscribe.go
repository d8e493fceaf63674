package conn

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Receive returns a subscription's next message, or nil for any other answer.
func Receive(ctx context.Context, sub *redis.PubSub) (message *redis.Message, err error) {
	defer func() {
		if fault := recover(); fault != nil { // go-redis takes a message's shape on trust
			err = fmt.Errorf("it sent a malformed message: %v", fault)
		}
	}()
	received, err := sub.Receive(ctx)
	message, _ = received.(*redis.Message)
	return message, err
}

// AwaitSubscribed reads the first answer to a SUBSCRIBE for channel.
func (s *Server) AwaitSubscribed(ctx context.Context, addr string, sub *redis.PubSub, channel string) error {
	_, err := Receive(ctx, sub)
	return s.explainHangUp(ctx, addr, redis.NewCmd(ctx, "subscribe", channel), err)
}
