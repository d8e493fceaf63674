package runner

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/lock"
)

const (
	keyVariable   = "REDLOCK_KEY"
	tokenVariable = "REDLOCK_TOKEN"
	fenceVariable = "REDLOCK_FENCE"
	slotVariable  = "REDLOCK_SLOT"
	heldVariable  = "REDLOCK_HELD"
	tickVariable  = "REDLOCK_TICK"
)

// Enclosing returns the IDs of the leases that this process runs under.
func Enclosing() []string { return strings.Fields(os.Getenv(heldVariable)) }

// Variables describes a grant as NAME=value strings.
func Variables(key string, grant lock.Grant) []string {
	variables := []string{
		keyVariable + "=" + key,
		tokenVariable + "=" + grant.Token,
		fenceVariable + "=" + strconv.FormatInt(grant.Fence, 10),
	}
	if grant.Slot != nil {
		variables = append(variables, slotVariable+"="+strconv.Itoa(*grant.Slot))
	}
	if !grant.Tick.IsZero() {
		variables = append(variables, tickVariable+"="+grant.Tick.Format(time.RFC3339))
	}
	return variables
}

// environment is what the job inherits, less what described an enclosing lock.
type environment []string

func inherit(env []string) environment {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{keyVariable, tokenVariable, fenceVariable, slotVariable, heldVariable}, name)
	})
}

func (e environment) with(key string, grant lock.Grant) []string {
	if !grant.Tick.IsZero() { // else the work is still that of an enclosing run's tick
		e = slices.DeleteFunc(e, func(entry string) bool { return strings.HasPrefix(entry, tickVariable+"=") })
	}
	held := heldVariable + "=" + strings.Join(append(Enclosing(), grant.ID), " ")
	return slices.Concat(e, Variables(key, grant), []string{held})
}
