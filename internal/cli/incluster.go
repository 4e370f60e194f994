package cli

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"plimsoll.dev/plimsoll/internal/agent"
	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
)

func newControllerCommand() *cobra.Command {
	var access liveFlags
	var o controller.Options
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run pools and reservations (runs in the cluster)",
		Long: `Publish each node's batch capacity and overcommitted allocatable, taint hot nodes
and move pods off them, hold reservations, and serve the webhook that converts
batch pods. The Helm chart runs it.`,
		Example: "  plimsoll controller --namespace plimsoll-system",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := access.kube.Config()
			if err != nil {
				return err
			}
			if o.Signal, err = access.signal(); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			o.Log = daemonLogger(cmd)
			return controller.Run(ctx, config, o)
		},
	}
	access.registerAccess(cmd)
	cmd.Flags().Lookup("prometheus").Usage = "`URL` of the Prometheus that answers the signals of OnlinePools"
	registerRelease(cmd, &o.Namespace)
	registerMetrics(cmd, &o.MetricsAddress)
	cmd.Flags().StringVar(&o.PlaceholderImage, "placeholder-image", "plimsoll:dev", "`IMAGE` of this program, for the pods that hold reservations")
	cmd.Flags().StringVar(&o.WebhookAddress, "webhook-address", ":9443", "`HOST:PORT` to serve the webhook on")
	cmd.Flags().StringVar(&o.HealthAddress, "health-address", ":8081", "`HOST:PORT` to serve /healthz and /readyz on")
	cmd.AddCommand(newUninstallCommand(), &cobra.Command{
		Use: "hold", Example: "  plimsoll controller hold", Short: "Do nothing, as the placeholder of a reservation", Hidden: true, Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			ctx, stop := interruptible(cmd)
			defer stop()
			<-ctx.Done()
		},
	})
	return cmd
}

func registerRelease(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "namespace", "plimsoll-system", "`NAME` of the namespace that the chart is installed in")
}

func registerMetrics(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "metrics-address", "", "`HOST:PORT` to serve /metrics on; by default they are not served")
}

// signal returns nil without a URL. Each query has a client of its own, which reads credentials that may have been renewed.
func (f *liveFlags) signal() (func(context.Context, string) (float64, error), error) {
	if err := f.checkAccess(); err != nil || !f.hasURL() {
		return nil, err
	}
	_, err := prometheus.New(f.url, f.prometheus)
	return func(ctx context.Context, query string) (float64, error) {
		client, err := prometheus.New(f.url, f.prometheus)
		if err != nil {
			return 0, err
		}
		return client.Highest(ctx, query, time.Now())
	}, err
}

func newUninstallCommand() *cobra.Command {
	var connection kube.Flags
	var timeout time.Duration
	var namespace string
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Undo colocation and overcommit (helm uninstall runs it)",
		Long: `Set every pool to Observe, evict all converted pods, take the batch resources
and taints off the nodes, wait for each agent to restore its cgroups, and end all
reservations. A node goes on advertising what its pods request, and while that is
more than it has, the admission policy stays: run this again once requests fit.`,
		Example: "  plimsoll controller uninstall --timeout 10m",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := connection.Config()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			return controller.Uninstall(ctx, config, namespace, logger(cmd))
		},
	}
	connection.Register(cmd.Flags())
	registerRelease(cmd, &namespace)
	cmd.Flags().DurationVar(&timeout, "timeout", 4*time.Minute, "`DURATION` after which to give up, and say what is left")
	return cmd
}

func newAgentCommand() *cobra.Command {
	var connection kube.Flags
	o := agent.Options{Connect: connection.Config}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Guard one node's online pods against batch (runs in the cluster)",
		Long: `Make batch yield the CPU, hold it to its limits, cap its memory, and answer
pressure on online pods. It needs cgroup v2. The Helm chart runs it on each node.`,
		Example: "  plimsoll agent --node worker-1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Node == "" {
				return errors.New("pass --node, the name of the node that this runs on")
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			o.Log = daemonLogger(cmd)
			return agent.Run(ctx, o)
		},
	}
	flags := cmd.Flags()
	connection.Register(flags)
	flags.StringVar(&o.Node, "node", "", "`NAME` of the node that this runs on")
	flags.StringVar(&o.CgroupRoot, "cgroup-root", "/sys/fs/cgroup", "`FOLDER` where the node's cgroups are mounted")
	flags.StringVar(&o.Proc, "proc", "/proc", "`FOLDER` that has the node's meminfo")
	flags.StringVar(&o.SystemdSocket, "systemd-socket", "/run/systemd/private", "`FILE` of systemd's private socket")
	flags.StringVar(&o.StateDir, "state-dir", "/run/plimsoll", "`FOLDER` for what a restart must not forget")
	registerMetrics(cmd, &o.MetricsAddress)
	flags.BoolVar(&o.IdleIfUnsupported, "idle-if-unsupported", false, "on a node that cannot be guarded, report that and wait instead of exiting")
	return cmd
}

func logger(cmd *cobra.Command) *slog.Logger {
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	ctrl.SetLogger(logr.FromSlogHandler(log.Handler()))
	return log
}

// daemonLogger also takes over client-go's log. That is set for the whole process, and only while nothing else runs in it.
func daemonLogger(cmd *cobra.Command) *slog.Logger {
	log := logger(cmd)
	klog.SetSlogLogger(log)
	return log
}
