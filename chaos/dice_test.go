//go:build linux

package chaos

import (
	"math/rand/v2"
	"time"
)

// dice is a seeded source of choices. Each goroutine has its own, so that the
// seed fixes what each one does, however they interleave.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) fork() dice { return newDice(d.Uint64()) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(low, high time.Duration) time.Duration {
	return (low + time.Duration(d.Int64N(int64(high-low)))).Truncate(time.Millisecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
