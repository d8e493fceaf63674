//go:build linux

package chaos

import (
	"hash/crc32"
	"math/rand/v2"
	"time"
)

// dice is a seeded source of choices. Each goroutine has its own, so that the
// seed fixes what each one does, however they interleave.
type dice struct{ *rand.Rand }

// newDice depends on the run's seed and the name alone, so that one subtest can be repeated.
func newDice(name string) dice { return seeded(chosenSeed(), uint64(crc32.ChecksumIEEE([]byte(name)))) }

func (d dice) fork() dice { return seeded(d.Uint64(), d.Uint64()) }

func seeded(high, low uint64) dice { return dice{rand.New(rand.NewPCG(high, low))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(low, high time.Duration) time.Duration {
	return (low + time.Duration(d.Int64N(int64(high-low)))).Truncate(time.Millisecond)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
