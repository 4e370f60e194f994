// Package agent guards one node's online pods against its batch.
//
// Once a second it reads the node, asks a colocation.Guard what to do, and does
// it. Only a kill is done in that loop. Limits and API calls can wait on
// systemd or the network, so each has a goroutine that takes the latest orders.
package agent

import (
	"log/slog"

	"k8s.io/client-go/rest"
)

// Options say which node to guard, and where its parts are mounted.
type Options struct {
	Node string
	// CgroupRoot is the node's /sys/fs/cgroup, and Proc its /proc.
	CgroupRoot, Proc string
	// SystemdSocket is the node's /run/systemd/private.
	SystemdSocket string
	// StateDir holds what lets a restarted agent carry on without the API server.
	StateDir string
	// IdleIfUnsupported makes the agent report a node that it cannot guard and wait, where it would exit.
	IdleIfUnsupported bool
	// MetricsAddress is empty for none.
	MetricsAddress string

	// Connect is called only once the node has been examined.
	Connect func() (*rest.Config, error)
	Log     *slog.Logger
}
