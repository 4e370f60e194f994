// Controller measures the memory, CPU and API calls of bin/plimsoll controller on a large cluster, against a real API server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/internal/fixture"
	"plimsoll.dev/plimsoll/test/lab"
)

const (
	reportEvery = 30 * time.Second
	rounds      = 4
	hotNodes    = 10
)

func main() {
	fleet := &lab.Fleet{}
	flag.IntVar(&fleet.Nodes, "nodes", 1000, "how many nodes there are")
	flag.IntVar(&fleet.PodsPer, "pods", 30, "how many pods each has")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	if err := run(fleet); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	*lab.Fleet
	process procfs.Proc
	metrics string
}

func run(fleet *lab.Fleet) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := lab.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	cp, err := l.StartControlPlane(ctx, lab.MutatingPolicies()...)
	if err != nil {
		return err
	}
	scheme, schemeErr := controller.NewScheme()
	fleet.API, err = client.New(cp.Config, client.Options{Scheme: scheme})
	if err := errors.Join(err, schemeErr, cp.InstallChart(ctx, "--set=overcommit.enabled=true")); err != nil {
		return err
	}
	ports, err := lab.FreePorts(2)
	if err := errors.Join(err, fleet.Create(ctx)); err != nil {
		return err
	}
	b := &bench{Fleet: fleet, metrics: fmt.Sprint("127.0.0.1:", ports[0])}
	cmd := exec.CommandContext(ctx, filepath.Join(lab.Root(), "bin", "plimsoll"), "controller", "--kubeconfig="+cp.Kubeconfig,
		"--metrics-address="+b.metrics, fmt.Sprint("--webhook-address=127.0.0.1:", ports[1]), "--health-address=0")
	cmd.Env = []string{}
	if cmd.Start() != nil {
		return errors.New("bin/plimsoll does not start; run make build")
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	b.process, err = procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		return err
	}
	return b.watch(ctx, cp)
}

func (b *bench) watch(ctx context.Context, cp *lab.ControlPlane) error {
	fmt.Printf("%d nodes and %d pods. Writes and reads include the Lease's, one write every 2 s.\n", b.Nodes, b.Nodes*b.PodsPer)
	fmt.Printf("%-18s %8s %8s %7s %7s %10s %13s\n", "phase", "seconds", "reports", "writes", "reads", "cpu_cores", "peak_rss_mib")
	var last cost
	for _, phase := range []struct {
		name string
		run  func() (reports int, err error)
	}{
		{"taking nodes on", func() (int, error) { return b.reportUntilSettled(ctx, 0) }},
		{"nothing changes", func() (int, error) { return b.reportFor(ctx, rounds) }},
		{"ten nodes heat up", func() (int, error) { return b.reportUntilSettled(ctx, hotNodes) }},
		{"one hand-over", func() (int, error) { return 0, b.handOver(ctx, cp) }},
	} {
		began := time.Now()
		reports, err := phase.run()
		now, costErr := b.cost()
		if err := errors.Join(err, costErr); err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
		seconds := time.Since(began).Seconds()
		fmt.Printf("%-18s %8.0f %8d %7.0f %7.0f %10.3f %13.0f\n",
			phase.name, seconds, reports, now.writes-last.writes, now.reads-last.reads, (now.cpu-last.cpu)/seconds, now.peakMiB)
		last = now
	}
	return nil
}

func (b *bench) reportUntilSettled(ctx context.Context, hot int) (reports int, err error) {
	reports, err = b.ReportUntil(ctx, 0, hot, func(ctx context.Context) error { return b.Settled(ctx, hot) })
	if err != nil {
		return 0, err
	}
	return reports, b.awaitEvents(ctx)
}

// awaitEvents returns once only the Lease is being written. Events are sent in the background, and would count in the next phase.
func (b *bench) awaitEvents(ctx context.Context) error {
	last, err := b.cost()
	for tick := time.Tick(2 * time.Second); err == nil && ctx.Err() == nil; {
		<-tick
		before := last.writes
		last, err = b.cost()
		if last.writes-before <= 1 {
			break
		}
	}
	return errors.Join(err, ctx.Err())
}

func (b *bench) reportFor(ctx context.Context, rounds int) (reports int, err error) {
	tick := time.Tick(reportEvery)
	for round := range rounds {
		if err := b.Report(ctx, round+1, 0); err != nil {
			return 0, err
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-tick:
		}
	}
	return rounds * b.Nodes, b.Settled(ctx, 0)
}

// handOver makes the controller read the whole cluster, as a round of moves does too.
func (b *bench) handOver(ctx context.Context, cp *lab.ControlPlane) error {
	held := &v1alpha1.Reservation{ObjectMeta: metav1.ObjectMeta{Name: "bench"}, Spec: v1alpha1.ReservationSpec{
		Requests: fixture.List("40/-"), Node: b.Name(b.Nodes - 1), Owners: v1alpha1.ReservationOwners{Namespace: metav1.NamespaceDefault},
	}}
	owner := lab.Pod("owner", "40/-", "-/-")
	owner.Spec.NodeSelector = map[string]string{corev1.LabelHostname: held.Spec.Node}
	await := func(phase v1alpha1.ReservationPhase) error {
		return lab.Eventually(ctx, func(ctx context.Context) error {
			return errors.Join(b.API.Get(ctx, client.ObjectKeyFromObject(held), held), lab.Lacks(string(held.Status.Phase), string(phase)))
		})
	}
	if _, err := cp.StartScheduler(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.API.Create(ctx, held), await(v1alpha1.ReservationHeld), b.API.Create(ctx, owner)); err != nil {
		return err
	}
	began, err := time.Now(), await(v1alpha1.ReservationUsed)
	fmt.Printf("(the owner waited %.1f s)\n", time.Since(began).Seconds())
	return err
}

// cost is the controller's since it started.
type cost struct{ writes, reads, cpu, peakMiB float64 }

func (b *bench) cost() (c cost, err error) {
	response, err := http.Get("http://" + b.metrics + "/metrics")
	if err != nil {
		return c, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	for _, series := range families["rest_client_requests_total"].GetMetric() {
		for _, label := range series.GetLabel() {
			if label.GetName() == "method" && label.GetValue() == http.MethodGet {
				c.reads += series.GetCounter().GetValue()
			} else if label.GetName() == "method" {
				c.writes += series.GetCounter().GetValue()
			}
		}
	}
	stat, statErr := b.process.Stat()
	status, statusErr := b.process.NewStatus()
	c.cpu, c.peakMiB = stat.CPUTime(), float64(status.VmHWM)/(1<<20)
	return c, errors.Join(err, statErr, statusErr, response.Body.Close())
}
