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
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/test/lab"
)

func main() {
	b := &bench{Fleet: &lab.Fleet{}}
	flag.IntVar(&b.Nodes, "nodes", 1000, "how many nodes there are")
	flag.IntVar(&b.PodsPer, "pods", 30, "how many pods each has")
	autosizer := flag.Bool("autosizer", false, "measure an Autosizer, and not the pools")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	measure := measurePools
	if *autosizer {
		measure = measureAutosizer
	}
	if err := b.run(measure); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	*lab.Fleet
	cp *lab.ControlPlane
	// process is the controller, and metrics is the address at which it serves those.
	process procfs.Proc
	metrics string
}

// phase is one row of the results. Its function returns a count of the work that the phase had.
type phase struct {
	name string
	run  func() (count int, err error)
}

// run starts a control plane for a measurement.
func (b *bench) run(measure func(context.Context, *bench) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := lab.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	b.cp, err = l.StartControlPlane(ctx, lab.MutatingPolicies()...)
	if err != nil {
		return err
	}
	scheme, schemeErr := controller.NewScheme()
	b.API, err = client.New(b.cp.Config, client.Options{Scheme: scheme})
	if err := errors.Join(err, schemeErr); err != nil {
		return err
	}
	return measure(ctx, b)
}

// measure starts the controller with more flags, and prints its cost in each phase. counted names what the phases count.
func (b *bench) measure(ctx context.Context, flags []string, counted string, phases []phase) error {
	ports, err := lab.FreePorts(2)
	if err != nil {
		return err
	}
	b.metrics = fmt.Sprint("127.0.0.1:", ports[0])
	cmd := exec.CommandContext(ctx, filepath.Join(lab.Root(), "bin", "plimsoll"), "controller", "--kubeconfig="+b.cp.Kubeconfig,
		"--metrics-address="+b.metrics, fmt.Sprint("--webhook-address=127.0.0.1:", ports[1]), "--health-address=0")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = []string{}
	if cmd.Start() != nil {
		return errors.New("bin/plimsoll does not start; run make build")
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	b.process, err = procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		return err
	}

	fmt.Printf("%d nodes and %d pods. Writes and reads include the Lease's, one write every 2 s.\n", b.Nodes, b.Nodes*b.PodsPer)
	fmt.Printf("%-20s %8s %8s %7s %7s %10s %13s\n", "phase", "seconds", counted, "writes", "reads", "cpu_cores", "peak_rss_mib")
	var last cost
	for _, phase := range phases {
		began := time.Now()
		count, err := phase.run()
		now, costErr := b.cost()
		if err := errors.Join(err, costErr); err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
		seconds := time.Since(began).Seconds()
		fmt.Printf("%-20s %8.0f %8d %7.0f %7.0f %10.3f %13.0f\n",
			phase.name, seconds, count, now.writes-last.writes, now.reads-last.reads, (now.cpu-last.cpu)/seconds, now.peakMiB)
		last = now
	}
	return nil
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
	c.cpu = stat.CPUTime()
	c.peakMiB = float64(status.VmHWM) / (1 << 20)
	return c, errors.Join(err, statErr, statusErr, response.Body.Close())
}
