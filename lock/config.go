package lock

import "github.com/redlock-run/redlock-run/internal/conn"

type (
	// Config says where the servers are and how to log in. Of the fields of
	// [conn.Config], only URLs is required.
	Config = conn.Config
	// Secret is a password: a Value, or a File that holds it. See [conn.Secret].
	Secret = conn.Secret
	// TLS says whom to trust, and how to prove who we are. See [conn.TLS].
	TLS = conn.TLS
)
