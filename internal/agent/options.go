// Package agent protects the ordinary (online) pods of one node from its batch pods, which run on what those leave unused.
//
// Once a second it measures the node's cgroups, asks a colocation.Guard what to do, and does that. The loop itself only
// kills pods. Setting limits, reclaiming memory and reporting can wait for systemd, the kernel or the network,
// so each of them has a goroutine that works on the latest request.
//
// It also reports the containers under an Autosizer whose memory is about to reach its limit.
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
	// StateDir is the folder for the files that let a restarted agent carry on without the API server.
	StateDir string
	// IdleIfUnsupported makes the agent report a node that it cannot guard and keep running, instead of exiting.
	IdleIfUnsupported bool
	// MetricsAddress is where metrics are served. With "" they are not.
	MetricsAddress string

	// Connect returns the API server's configuration. It is called only after the node's cgroups have been checked.
	Connect func() (*rest.Config, error)
	Log     *slog.Logger
}
