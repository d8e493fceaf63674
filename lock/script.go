package lock

import (
	"encoding/json"
	"fmt"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// step is a request to the script. Each Lua file documents its own fields.
// Times are in milliseconds.
type step struct {
	Name   string  `json:"step"`
	DB     int     `json:"db"`
	Member *member `json:"member,omitempty"`

	Wait     bool     `json:"wait,omitempty"`
	Refresh  int64    `json:"refresh,omitempty"`
	Within   []string `json:"within,omitempty"`
	MustJoin bool     `json:"must_join,omitempty"`

	Epoch       string `json:"epoch,omitempty"`
	Reconnected bool   `json:"reconnected,omitempty"`
	Retake      bool   `json:"retake,omitempty"`
	Detach      int64  `json:"detach,omitempty"`

	ExitCode *int   `json:"exit_code,omitempty"`
	Undo     bool   `json:"undo,omitempty"`
	Token    string `json:"token,omitempty"`
}

// member is a holder or a waiter, as Redis stores it (docs/storage.md).
type member struct {
	ID          string `json:"id"`
	Token       string `json:"token"`
	Who         Who    `json:"who"`
	TTL         int64  `json:"ttl"`
	Slots       int    `json:"slots"`
	Shared      bool   `json:"shared,omitempty"`
	Period      int64  `json:"period,omitempty"`
	RetryFailed bool   `json:"retry_failed,omitempty"`
	Quorum      bool   `json:"quorum,omitempty"`
	Deaf        bool   `json:"deaf,omitempty"`
	Look        int    `json:"look,omitempty"` // orders the member's requests
	Ticket      string `json:"ticket,omitempty"`

	Kind     Kind  `json:"kind,omitempty"`
	Guest    bool  `json:"guest,omitempty"`
	Fence    int64 `json:"fence,omitempty,string"`
	Slot     *int  `json:"slot,omitempty"`
	Anchor   int64 `json:"anchor,omitempty"`
	Since    int64 `json:"since,omitempty"`
	Deadline int64 `json:"deadline,omitempty"`
}

const foreverDeadline = 9e13

type outcome string

const (
	granted  outcome = "granted"
	busy     outcome = "busy"
	settling outcome = "settling"
	notDue   outcome = "not_due"
	mismatch outcome = "mismatch"
	ended    outcome = "ended"
	unheard  outcome = "unheard"

	held   outcome = "held"
	lost   outcome = "lost"
	forced outcome = "forced"
	taken  outcome = "taken"
)

// reply is the script's answer, and also the message that hands the lock over.
type reply struct {
	Outcome  outcome `json:"outcome"`
	Now      int64   `json:"now"`
	Epoch    string  `json:"epoch"`
	Replicas int     `json:"replicas"`
	Cluster  bool    `json:"cluster"`

	Member  member `json:"member"`
	Unheard bool   `json:"unheard"`

	Holders     []member `json:"holders"`
	HolderCount int      `json:"holder_count"`
	Foreign     bool     `json:"foreign"`
	ForeignTTL  int64    `json:"foreign_ttl"`
	Place       int      `json:"place"`
	Ticket      string   `json:"ticket"`
	LookIn      int64    `json:"look_in"`

	Waiters     []member   `json:"waiters"`
	Run         *runRecord `json:"run"`
	Failed      bool       `json:"failed"`
	LastSuccess int64      `json:"last_success"`
	NextDue     int64      `json:"next_due"`
}

type runRecord struct {
	Who      Who   `json:"who"`
	Started  int64 `json:"started"`
	Ended    int64 `json:"ended"`
	ExitCode *int  `json:"exit_code"`
}

func (s step) call(keys []string) conn.Call {
	request, _ := json.Marshal(s) // plain data always encodes
	return conn.Call{Script: lockScript(), Keys: keys, Args: []string{string(request)}}
}

func decodeReply(text string) (reply, error) {
	var r reply
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return reply{}, fmt.Errorf("unreadable reply: %w", err)
	}
	return r, nil
}

// keyValue is what the lock's key holds for m, as value_for in store.lua says.
func (m member) keyValue() string {
	if !m.Shared && m.Slots == 1 {
		return m.Token
	}
	if m.Shared {
		return "redlock-run shared"
	}
	return fmt.Sprintf("redlock-run slots %d", m.Slots)
}
