package cli

import (
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// This file has the flags and the logging that the two long-running commands, controller and agent, share.

func registerMetrics(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "metrics-address", "", "`HOST:PORT` to serve /metrics on; by default they are not served")
}

// newLogger returns a logger that writes to stderr, and makes controller-runtime use it too.
func newLogger(cmd *cobra.Command) *slog.Logger {
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	ctrl.SetLogger(logr.FromSlogHandler(log.Handler()))
	return log
}

// daemonLogger is like newLogger, and also takes over client-go's log. That setting is global
// and not safe to change concurrently, so only a command that has the process to itself may call this.
func daemonLogger(cmd *cobra.Command) *slog.Logger {
	log := newLogger(cmd)
	klog.SetSlogLogger(log)
	return log
}
