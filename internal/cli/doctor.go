package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
)

func newDoctorCommand() *cobra.Command {
	var flags liveFlags
	var output render.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that Plimsoll can read a cluster and its usage",
		Long: `Try each permission, metric and label that a plan needs, and give the fix for
those that are missing. Say what each node's kernel can do for colocation. The
exit code is 1 if any check failed.`,
		Example: `  plimsoll doctor
  plimsoll doctor --context staging --prometheus http://localhost:9090`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(); err != nil {
				return err
			}
			d := &doctor{flags: &flags, all: output.All, Diagnosis: v1alpha1.Diagnosis{TypeMeta: v1alpha1.NewTypeMeta(v1alpha1.KindDiagnosis)}}
			d.examine(cmd.Context())
			if err := render.Diagnosis(cmd.OutOrStdout(), &d.Diagnosis, output); err != nil {
				return err
			}
			if slices.ContainsFunc(d.Checks, func(c v1alpha1.Check) bool { return c.Status == v1alpha1.CheckFailed }) {
				return errCheckFailed
			}
			return nil
		},
	}
	flags.register(cmd)
	registerOutput(cmd, &output)
	return cmd
}

type doctor struct {
	v1alpha1.Diagnosis
	flags *liveFlags
	all   bool
}

func (d *doctor) record(name string, status v1alpha1.CheckStatus, message, fix string) {
	d.Checks = append(d.Checks, v1alpha1.Check{Name: name, Status: status, Message: message, Fix: fix})
}

func (d *doctor) examine(ctx context.Context) {
	objects := &cluster.Objects{}
	client, err := d.flags.kube.Connect(ctx)
	if err != nil {
		d.record("cluster", v1alpha1.CheckFailed, err.Error(), "check that kubectl version works with the same flags")
	} else {
		d.checkVersion(client)
		d.checkPermissions(ctx, client)
		if read, err := client.Objects(ctx, ""); err == nil { // otherwise the reason has just been recorded
			objects = read
			defer d.checkKernels(ctx, client, objects.Nodes)
		}
	}

	var store *prometheus.Store
	if err = errors.New("it was not looked for"); d.flags.hasURL() || (client != nil && d.flags.url != noPrometheus) {
		store, err = d.flags.store(ctx, client, objects.Services)
	}
	if err == nil {
		d.record("prometheus", v1alpha1.CheckOK, fmt.Sprintf("%s has %s, scraped every %s", store.Name, prometheus.MemoryMetric, store.Scrape), "")
		d.checkMetrics(ctx, store)
		return
	}
	status := v1alpha1.CheckFailed
	if client != nil && !d.flags.hasURL() && d.checkMeter(ctx, client, objects) {
		status = v1alpha1.CheckWarning
	}
	fix := "pass --prometheus URL, or gather a history with collect --watch"
	if d.flags.hasURL() {
		fix = "" // the message has it
	}
	d.record("prometheus", status, err.Error(), fix)
}

func (d *doctor) checkVersion(client *kube.Client) {
	message := fmt.Sprintf("%s is Kubernetes %s", client.Server, client.Version)
	if v, err := version.ParseGeneric(client.Version); err == nil && v.LessThan(version.MajorMinor(1, 28)) {
		d.record("cluster", v1alpha1.CheckWarning, message+", and 1.28 is the oldest that is supported live", "save its objects with kubectl and pass -f")
		return
	}
	d.record("cluster", v1alpha1.CheckOK, message, "")
}

func (d *doctor) checkPermissions(ctx context.Context, client *kube.Client) {
	before := len(d.Checks)
	for _, kind := range kube.Kinds() {
		switch err := client.CanList(ctx, kind); {
		case errors.Is(err, kube.ErrForbidden):
			d.record("permission", v1alpha1.CheckFailed, fmt.Sprintf("listing %s in all namespaces is forbidden", kind),
				fmt.Sprintf("grant list on %s, as the ClusterRole in deploy/rbac.yaml does", kind))
		case err != nil:
			d.record("permission", v1alpha1.CheckFailed, fmt.Sprintf("listing %s: %v", kind, err), "check the credentials in the kubeconfig")
			return
		}
	}
	if len(d.Checks) == before {
		d.record("permission", v1alpha1.CheckOK, "every kind can be listed", "")
	}
}

func (d *doctor) checkMeter(ctx context.Context, client *kube.Client, objects *cluster.Objects) bool {
	meter, err := client.Meter(ctx, objects.Nodes)
	if err != nil {
		d.record("watch", v1alpha1.CheckWarning, err.Error(), "install metrics-server, and grant list on pods.metrics.k8s.io")
		return false
	}
	d.record("watch", v1alpha1.CheckOK, "collect --watch can sample "+meter.Name, "")
	return true
}

func (d *doctor) checkMetrics(ctx context.Context, store *prometheus.Store) {
	const cadvisor = "scrape the kubelets' /metrics/cadvisor, and do not drop this metric"
	if store.PodLevel {
		d.record("label", v1alpha1.CheckWarning, "the container label is empty, so only pods of one container are sized", "use containerd or CRI-O instead of cri-dockerd")
	}
	if time.Since(store.Seen) > time.Hour {
		d.record("history", v1alpha1.CheckWarning, "there are no recent samples", "check that the kubelets are still scraped")
	}
	for _, m := range []struct {
		metric, without, fix string
		status               v1alpha1.CheckStatus
	}{
		{prometheus.CPUMetric, "CPU is not sized", cadvisor, v1alpha1.CheckFailed},
		{prometheus.ThrottledMetric, "throttling is only inferred; that is normal if no container has a CPU limit", cadvisor, v1alpha1.CheckWarning},
		{prometheus.PodOwnerMetric, "pods that are gone are matched by name", scrapeStateMetrics, v1alpha1.CheckWarning},
	} {
		switch has, err := store.Has(ctx, m.metric, store.Seen); {
		case err != nil:
			d.record("metric", m.status, m.metric+": "+err.Error(), "")
		case has:
			d.record("metric", v1alpha1.CheckOK, m.metric, "")
		default:
			d.record("metric", m.status, m.metric+" is missing, so "+m.without, m.fix)
		}
	}

	d.checkKills(ctx, store)

	// A little inside the wanted history, since retention is often just as long.
	wanted := time.Duration(d.flags.history)
	if has, err := store.Has(ctx, prometheus.MemoryMetric, time.Now().Add(-wanted*9/10)); err == nil && has {
		d.record("history", v1alpha1.CheckOK, "it reaches back "+d.flags.history.String(), "")
	} else {
		d.record("history", v1alpha1.CheckWarning, "it does not reach back "+d.flags.history.String(), "lengthen the retention, or pass a long-term store's URL")
	}
}

const scrapeStateMetrics = "scrape kube-state-metrics, and allow this metric"

// checkKills requires that the series from which OOM kills are read name the containers whose usage is measured.
func (d *doctor) checkKills(ctx context.Context, store *prometheus.Store) {
	// Containers start and end between two scrapes, and native sidecars have other metrics.
	const enoughPercent = 50
	const fixLabels = "scrape this cluster's kube-state-metrics with honorLabels: true, and keep its labels namespace, pod and container"
	for _, m := range []struct{ metric, without string }{
		{prometheus.RestartsMetric, "only each pod's last OOM kill is seen"},
		{prometheus.ReasonMetric, "only each pod's last OOM kill is seen; that is normal if no container has restarted"},
		{prometheus.EndReasonMetric, "the OOM kills of Jobs that are gone are not seen; that is normal if no container has just ended"},
	} {
		join, err := store.JoinWith(ctx, m.metric)
		switch {
		case err != nil:
			d.record("metric", v1alpha1.CheckWarning, m.metric+": "+err.Error(), "")
		case join.Described == 0:
			d.record("metric", v1alpha1.CheckWarning, m.metric+" is missing, so "+m.without, scrapeStateMetrics)
		case join.Both == 0 && m.metric != prometheus.EndReasonMetric: // A container that has ended has no usage.
			d.record("metric", v1alpha1.CheckFailed, m.metric+" names no container whose usage is measured, so past OOM kills are not seen", fixLabels)
		case m.metric == prometheus.RestartsMetric && 100*join.Both < enoughPercent*join.Measured:
			d.record("metric", v1alpha1.CheckWarning,
				fmt.Sprintf("%s names only %d of the %d containers whose usage is measured, so the past OOM kills of the others are not seen", m.metric, join.Both, join.Measured),
				"let kube-state-metrics watch all namespaces")
		case m.metric == prometheus.RestartsMetric:
			d.record("metric", v1alpha1.CheckOK, fmt.Sprintf("%s names %d of the %d containers whose usage is measured", m.metric, join.Both, join.Measured), "")
		default:
			d.record("metric", v1alpha1.CheckOK, m.metric, "")
		}
	}
}
