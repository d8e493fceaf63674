package conn

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
)

// Script is Lua source in parts. They are joined only for a server that has
// not seen them yet; redis.Script would copy them at every start.
type Script struct {
	parts [][]byte
	hash  string
}

// NewScript prepares a script for Eval.
func NewScript(parts ...[]byte) Script {
	hash := sha1.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return Script{parts: parts, hash: hex.EncodeToString(hash.Sum(nil))}
}

// Source returns the whole script.
func (s Script) Source() string { return string(bytes.Join(s.parts, nil)) }
