package autosizer

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
)

const (
	// stepsInPeriod is how many samples one entry of a summary covers. With the default step that is an hour.
	stepsInPeriod = 12
	// mostStepsAtOnce bounds one read of Prometheus.
	mostStepsAtOnce = 3 * stepsInPeriod
	// readingsInStep is how often in a step metrics-server is read.
	readingsInStep = 5
)

// usageReader keeps the summaries of all containers' usage up to date, from Prometheus or else from metrics-server.
// It runs on the leader, and reads nothing while there is no Autosizer.
type usageReader struct {
	Options
	config *rest.Config
	// live, writer and namespace reach the ConfigMaps in which the summaries are saved.
	live      client.Reader
	writer    client.Writer
	namespace string
	log       *slog.Logger
	// cluster is the one in which samples are matched to workloads. It is nil while there is no Autosizer.
	cluster atomic.Pointer[cluster.Cluster]

	// mu guards the contents of summaries, and problem, which says why the last read failed.
	mu        sync.RWMutex
	summaries *usage.Summaries
	problem   string

	// store is nil until Prometheus has been probed, and readUntil is the last step that has been asked of it.
	store     *prometheus.Store
	readUntil time.Time
	// metricsServer is nil until the first reading. readings has those of the step that ends at stepEnd.
	metricsServer *kube.Client
	readings      kube.StepSamples
	stepEnd       time.Time
	// saved is when the summaries were last loaded or saved.
	saved time.Time
}

func newUsageReader(manager ctrl.Manager, o Options, shared Shared) *usageReader {
	return &usageReader{
		Options: o, config: manager.GetConfig(), log: shared.Log,
		live: manager.GetAPIReader(), writer: manager.GetClient(), namespace: shared.Namespace,
		summaries: usage.NewSummaries(o.Step, stepsInPeriod*o.Step),
	}
}

// follow makes the reader match samples to the workloads of a cluster. With nil it stops reading.
func (u *usageReader) follow(c *cluster.Cluster) { u.cluster.Store(c) }

// currentProblem completes the sentence "Nothing is lowered, because", or returns "" if usage is being read.
func (u *usageReader) currentProblem() string {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if u.problem == "" && !u.summaries.IsRecent(u.summaries.Through, time.Now()) {
		return "no recent usage has been read yet."
	}
	return u.problem
}

// latestSample returns the zero time if there has been none.
func (u *usageReader) latestSample() time.Time {
	u.mu.RLock()
	defer u.mu.RUnlock()
	return u.summaries.Through
}

// Start implements manager.Runnable.
func (u *usageReader) Start(ctx context.Context) error {
	const idlePoll = 200 * time.Millisecond
	read := u.readPrometheus
	if u.Prometheus == nil {
		read = u.readMetricsServer
		defer u.saveAtExit(ctx)
	}
	for {
		wait := idlePoll
		if c := u.cluster.Load(); c != nil {
			wait = u.Step / readingsInStep
			behind, err := read(ctx, c)
			if behind {
				wait = idlePoll
			}
			u.setProblem(ctx, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

func (u *usageReader) setProblem(ctx context.Context, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err != nil && u.problem == "" && ctx.Err() == nil {
		u.log.Warn("Could not read usage", "err", err)
	}
	u.problem = firstError(u.problem, err)
}

func (u *usageReader) add(lineage *cluster.Lineage, batch usage.Batch) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.summaries.Add(lineage, batch)
}

// readPrometheus reads the next few steps, and reports whether there are more to read at once. A new leader starts as far
// back as the summaries reach.
func (u *usageReader) readPrometheus(ctx context.Context, c *cluster.Cluster) (behind bool, err error) {
	// The store may not have ingested its latest samples yet.
	newest := time.Now().Add(-min(time.Minute, u.Step)).Truncate(u.Step)
	if oldest := newest.Add(-usage.SummaryPeriods * u.summaries.Period); u.readUntil.Before(oldest) {
		u.readUntil = oldest
	}
	steps := min(mostStepsAtOnce, int(newest.Sub(u.readUntil)/u.Step))
	if steps <= 0 {
		return false, nil
	}
	if err := u.connect(ctx); err != nil {
		return false, fmt.Errorf("usage cannot be read: %w", err)
	}
	containers := map[string]int{}
	for _, pod := range c.Pods {
		containers[pod.Namespace] += len(pod.Shape.Containers)
	}
	lineage := cluster.NewLineage(c)
	grid := usage.Grid{Start: u.readUntil.Add(u.Step), Step: u.Step, Steps: steps}
	_, err = u.store.Collect(ctx, prometheus.Request{
		Grid: grid, Containers: containers, Progress: func(int) {},
		Deliver: func(batch usage.Batch) error {
			u.add(lineage, batch)
			return nil
		},
	})
	if err != nil {
		u.store = nil
		return false, fmt.Errorf("usage cannot be read: %w", err)
	}
	u.readUntil = grid.Time(steps - 1)
	return u.readUntil.Before(newest), nil
}

// connect makes a new client, which reads credentials that may have been renewed. It probes the store's labels again
// after a failure, and once in a period.
func (u *usageReader) connect(ctx context.Context) error {
	fresh, err := u.Prometheus()
	if err != nil {
		return err
	}
	if u.store != nil && time.Since(u.store.Seen) < u.summaries.Period {
		u.store.Client = fresh
		return nil
	}
	u.store = nil
	store, err := fresh.Probe(ctx, time.Now())
	if err == nil {
		u.store = store
	}
	return err
}

// readMetricsServer takes one reading of every container. It first closes the last step if that has ended.
func (u *usageReader) readMetricsServer(ctx context.Context, c *cluster.Cluster) (behind bool, err error) {
	if u.metricsServer == nil {
		connection, err := kube.Connect(ctx, u.config)
		if err == nil {
			err = u.load(ctx)
		}
		if err != nil {
			return false, fmt.Errorf("the saved usage cannot be read: %w", err)
		}
		u.metricsServer = connection
	}
	if now := time.Now(); now.After(u.stepEnd) {
		u.add(cluster.NewLineage(c), u.readings.Batch(u.stepEnd, u.Step, c))
		u.readings = kube.StepSamples{}
		u.stepEnd = now.Truncate(u.Step).Add(u.Step)
	}
	if time.Since(u.saved) >= u.summaries.Period {
		u.save(ctx)
	}
	readings, err := u.metricsServer.ReadMetrics(ctx)
	if err != nil {
		return false, fmt.Errorf("metrics-server does not answer, and the chart's controller.prometheus is not set: %w", err)
	}
	u.readings.Add(readings)
	return false, nil
}
