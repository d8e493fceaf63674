//go:build !linux || portable

package proc

import (
	"errors"
	"fmt"
	"syscall"
)

// tree sees only the job's own process group, as one member with a negative ID.
type tree struct{}

func newTree() (tree, error) { return tree{}, nil }

func (t tree) members(group int) []int {
	if t.isEmpty(group, false) {
		return nil
	}
	return []int{-group}
}

func (t tree) ownMembers(group int) []int { return t.members(group) }

func (tree) isEmpty(group int, _ bool) bool {
	return errors.Is(syscall.Kill(-group, 0), syscall.ESRCH)
}

func describe(member int) string { return fmt.Sprintf("process group %d", -member) }
