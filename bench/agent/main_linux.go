// Agent measures the memory and CPU of bin/plimsoll agent on a node with 110 pods, against a real API server.
package main

import (
	"context"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/controller"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
	"plimsoll.dev/plimsoll/test/lab"
)

const (
	podCount, batchCount = 110, 30
	// changeEvery is how often a pod's status changes.
	changeEvery = 10 * time.Second
)

func main() {
	length := flag.Duration("length", 3*time.Minute, "how long the agent is watched")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	if err := run(*length); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	dir            string
	api            client.Client
	colocationNode *v1alpha1.ColocationNode
	pods           []*corev1.Pod
}

func run(length time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := lab.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	cp, err := l.StartControlPlane(ctx)
	if err != nil {
		return err
	}
	node, err := newNode(filepath.Join(l.Dir, "cgroup"))
	defer func() { err = errors.Join(err, node.close()) }()
	scheme, schemeErr := controller.NewScheme()
	api, clientErr := client.New(cp.Config, client.Options{Scheme: scheme})
	if err := errors.Join(err, schemeErr, clientErr, cp.InstallChart(ctx)); err != nil {
		return err
	}
	b := &bench{dir: l.Dir, api: api}
	if err := b.populate(ctx, node); err != nil {
		return err
	}

	agent := exec.CommandContext(ctx, filepath.Join(lab.Root(), "bin", "plimsoll"), "agent", "--node=bench", "--kubeconfig="+cp.Kubeconfig,
		"--cgroup-root="+string(node.Root), "--state-dir="+l.Dir, "--systemd-socket="+filepath.Join(l.Dir, "none"), "--metrics-address=127.0.0.1:0")
	agent.Env, agent.Stderr = []string{"GOMAXPROCS=2"}, os.Stderr // The chart sets the same.
	if err := errors.Join(b.remember(), agent.Start()); err != nil {
		return err
	}
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	return b.watch(ctx, agent.Process.Pid, length)
}

func (b *bench) populate(ctx context.Context, node *node) error {
	b.colocationNode = &v1alpha1.ColocationNode{ObjectMeta: metav1.ObjectMeta{Name: "bench"}, Spec: v1alpha1.ColocationNodeSpec{
		Pool: "bench", Allocatable: cluster.Amounts{256 * cluster.Core, 4096 * cluster.GiB}.Total(), // The node is huge, so that the machine's own use is no pressure.
		ColocationSettings: v1alpha1.ColocationSettings{Mode: v1alpha1.ModeEnforce},
	}}
	if err := lab.Eventually(ctx, func(ctx context.Context) error { return b.api.Create(ctx, b.colocationNode) }); err != nil {
		return err
	}
	for i := range podCount {
		pod := lab.Pod(fmt.Sprint("pod-", i), "500m/1Gi", "1/2Gi")
		pod.Spec.NodeName = b.colocationNode.Name
		if i < batchCount {
			if err := colocation.Convert(pod, nil); err != nil {
				return err
			}
		} else {
			autosize.Admit(pod, &v1alpha1.WorkloadSizeStatus{}, nil, nil)
		}
		if err := b.api.Create(ctx, pod); err != nil {
			return err
		}
		if err := errors.Join(b.restart(ctx, pod), node.run(ctx, pod)); err != nil {
			return err
		}
		b.pods = append(b.pods, pod)
	}
	return b.writeInventory(ctx)
}

// writeInventory does the controller's part.
func (b *bench) writeInventory(ctx context.Context) error {
	var pods []*colocation.Pod
	for _, pod := range b.pods {
		pods = append(pods, colocation.ReadPod(pod))
	}
	inventory := &v1alpha1.PodInventory{ObjectMeta: metav1.ObjectMeta{Name: b.colocationNode.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, b.api, inventory, func() error {
		inventory.Pods = colocation.Inventory(pods)
		return nil
	})
	return err
}

func (b *bench) restart(ctx context.Context, pod *corev1.Pod) error {
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{
		Name: "app", ContainerID: "containerd://" + string(pod.UID), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
	return b.api.Status().Update(ctx, pod)
}

// remember gives the agent the full history that it would have after ten hours.
func (b *bench) remember() error {
	var guard colocation.Guard
	reading := &colocation.Reading{Span: time.Minute, OnlineSampleSpan: time.Minute}
	for _, pod := range b.pods {
		reading.Pods = append(reading.Pods, colocation.PodReading{Pod: colocation.ReadPod(pod)})
	}
	for ago := b.colocationNode.Spec.Prediction.History.Duration; ago > 0; ago -= reading.Span {
		for i := range reading.Pods {
			reading.Pods[i].Use = cluster.Amounts{int64(ago/time.Minute+time.Duration(i)) % 500, int64(ago/time.Second) * 1024}
		}
		reading.Time = time.Now().Add(-ago)
		guard.Decide(&b.colocationNode.Spec, reading)
	}
	file, err := os.Create(filepath.Join(b.dir, "guard.gob"))
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(&guard), file.Close())
}

// healthy makes sure that what is measured is an agent at work.
func (b *bench) healthy(ctx context.Context) error {
	if err := b.api.Get(ctx, client.ObjectKeyFromObject(b.colocationNode), b.colocationNode); err != nil {
		return err
	}
	report := b.colocationNode.Status.Agent
	if report == nil || !report.Enforcing || report.Problem != "" || time.Since(report.Time.Time) > time.Minute || time.Since(report.Online.Since.Time) < time.Hour {
		return fmt.Errorf("the agent is not at work: %+v", report)
	}
	return nil
}

func (b *bench) watch(ctx context.Context, pid int, length time.Duration) error {
	if err := lab.Eventually(ctx, b.healthy); err != nil {
		return err
	}
	start := time.Now()
	before, err := cpuTime(pid)
	for i := 0; err == nil && time.Since(start) < length; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(changeEvery):
			err = errors.Join(b.restart(ctx, b.pods[i*7%podCount]), b.writeInventory(ctx), b.healthy(ctx))
		}
	}
	after, afterErr := cpuTime(pid)
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err := errors.Join(err, afterErr, statusErr); err != nil {
		return err
	}
	mib := func(field string) float64 {
		kib, _ := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1])) // The match is all digits.
		return float64(kib) / 1024
	}
	fmt.Printf("%d pods, %d of them batch, for %s. Of the resident memory, %.1f MiB is the agent's own and the rest its program file.\n",
		podCount, batchCount, time.Since(start).Round(time.Second), mib("RssAnon"))
	fmt.Printf("peak_rss_mib=%.1f cpu_cores=%.4f\n", mib("VmHWM"), float64(after-before)/float64(time.Since(start)))
	return nil
}

// cpuTime reads another process's CPU clock, whose ID is made as clock_getcpuclockid(3) makes it.
func cpuTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used)
	return time.Duration(used.Nano()), err
}
