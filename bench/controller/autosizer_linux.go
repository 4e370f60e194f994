package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/autosize"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/test/lab"
)

const (
	replicas   = 10
	namespaces = 100
	// usageStep is thirty times shorter than the default, so that sizes settle within minutes.
	usageStep = 10 * time.Second
	// growingWorkloads is how many workloads come to use more in the last phase.
	growingWorkloads = 10
)

// autosized is a cluster whose pods all belong to Deployments under one Autosizer. Each pod declares 1Gi, and uses about 300Mi.
type autosized struct {
	*bench
	// grown is how many workloads use 2Gi instead.
	grown atomic.Int64
	// readings counts the requests to the metrics API, and seeds their noise.
	readings atomic.Uint64
}

func measureAutosizer(ctx context.Context, b *bench) error {
	a := &autosized{bench: b}
	err := errors.Join(a.createWorkloads(ctx), b.cp.ServeMetrics(ctx, a.usage), b.cp.InstallChart(ctx, "--set=autosizer.enabled=true"))
	if err != nil {
		return err
	}
	object := &v1alpha1.Autosizer{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	for _, field := range []*metav1.Duration{&object.Spec.MinHistory, &object.Spec.LowerAfter, &object.Spec.CanaryFor, &object.Spec.WatchFor} {
		field.Duration = time.Second
	}
	if err := lab.Eventually(ctx, func(ctx context.Context) error { return b.API.Create(ctx, object) }); err != nil {
		return err
	}
	return b.measure(ctx, []string{"--autosize", "--autosize-step=" + usageStep.String()}, "resizes", []phase{
		{"observing", func() (int, error) { return 0, a.awaitStatuses(ctx, recommendsLess) }},
		{"lowering every pod", func() (int, error) {
			enforce := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"mode": "Enforce"}}`))
			return a.workloads() * replicas, errors.Join(b.API.Patch(ctx, object, enforce), a.awaitStatuses(ctx, hasBeenLowered))
		}},
		{"nothing changes", func() (int, error) { return 0, a.awaitReadings(ctx, 25) }},
		{"ten workloads grow", func() (int, error) { return growingWorkloads * replicas, a.grow(ctx) }},
	})
}

func (a *autosized) workloads() int { return a.Nodes * a.PodsPer / replicas }

func podName(workload, replica int) types.NamespacedName {
	return types.NamespacedName{Namespace: fmt.Sprint("team-", workload%namespaces), Name: fmt.Sprintf("web%d-abc-%d", workload, replica)}
}

func forEach(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (a *autosized) createWorkloads(ctx context.Context) error {
	return errors.Join(
		forEach(ctx, a.Nodes, func(ctx context.Context, i int) error { return a.API.Create(ctx, lab.Node(a.Name(i), "32/128Gi")) }),
		forEach(ctx, namespaces, func(ctx context.Context, i int) error {
			return a.API.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: podName(i, 0).Namespace}})
		}),
		forEach(ctx, a.workloads(), a.createWorkload))
}

// createWorkload makes a Deployment, its ReplicaSet and its ready pods, as the control plane and the kubelets would.
func (a *autosized) createWorkload(ctx context.Context, workload int) error {
	template := lab.Pod(fmt.Sprint("web", workload), "1/1Gi", "-/4Gi")
	template.Namespace = podName(workload, 0).Namespace
	deployment := lab.Deployment(template, replicas)
	err := a.API.Create(ctx, deployment)
	ownedBy := func(owner client.Object, kind, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: template.Namespace, Name: name, Labels: deployment.Spec.Template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))},
		}
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(deployment, "Deployment", template.Name+"-abc"),
		Spec:       appsv1.ReplicaSetSpec{Replicas: deployment.Spec.Replicas, Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
	}
	err = errors.Join(err, a.API.Create(ctx, set))
	for replica := range replicas {
		pod := &corev1.Pod{ObjectMeta: ownedBy(set, "ReplicaSet", podName(workload, replica).Name), Spec: *template.Spec.DeepCopy()}
		pod.Spec.NodeName = a.Name((workload*replicas + replica) % a.Nodes)
		err = errors.Join(err, a.API.Create(ctx, pod))
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		app := &pod.Spec.Containers[0]
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: app.Name, Ready: true, Resources: &app.Resources, AllocatedResources: app.Resources.Requests,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}
		err = errors.Join(err, a.API.Status().Update(ctx, pod))
	}
	return err
}

// usage has up to 5% of noise in each reading.
func (a *autosized) usage(context.Context) map[types.NamespacedName]string {
	noise := rand.New(rand.NewPCG(a.readings.Add(1), 0))
	usage := map[types.NamespacedName]string{}
	for workload := range a.workloads() {
		mib := 300
		if int64(workload) < a.grown.Load() {
			mib = 2048
		}
		for replica := range replicas {
			usage[podName(workload, replica)] = fmt.Sprintf("%dm/%dMi", 200+noise.IntN(10), mib+noise.IntN(15))
		}
	}
	return usage
}

func recommendsLess(status *v1alpha1.WorkloadSizeStatus) bool {
	return cluster.SizeIn(status.Containers[0].Recommended).Requests.Within(cluster.Amounts{300, 512 * cluster.MiB})
}

func hasBeenLowered(status *v1alpha1.WorkloadSizeStatus) bool {
	return status.State == v1alpha1.SizingSteady && autosize.HasLessMemory(&status.Containers[0])
}

func await(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Second, 30*time.Minute, false, done)
}

// awaitStatuses waits until the status of every workload is accepted, and the controller has stopped writing.
func (a *autosized) awaitStatuses(ctx context.Context, accept func(*v1alpha1.WorkloadSizeStatus) bool) error {
	err := await(ctx, func(ctx context.Context) (bool, error) {
		var sizes v1alpha1.WorkloadSizeList
		err := a.API.List(ctx, &sizes)
		accepted := 0
		for i := range sizes.Items {
			if accept(&sizes.Items[i].Status) {
				accepted++
			}
		}
		return accepted == a.workloads(), err
	})
	return errors.Join(err, a.awaitEvents(ctx))
}

// awaitReadings waits until the controller has read the metrics API a number of times more.
func (a *autosized) awaitReadings(ctx context.Context, count uint64) error {
	until := a.readings.Load() + count
	return await(ctx, func(context.Context) (bool, error) { return a.readings.Load() >= until, nil })
}

// grow makes the first few workloads use more than they declare, and waits until all their pods request that.
func (a *autosized) grow(ctx context.Context) error {
	a.grown.Store(growingWorkloads)
	err := await(ctx, func(ctx context.Context) (bool, error) {
		for i := range growingWorkloads * replicas {
			var pod corev1.Pod
			err := a.API.Get(ctx, podName(i/replicas, i%replicas), &pod)
			if err != nil || pod.Spec.Containers[0].Resources.Requests.Memory().Value() < 2*cluster.GiB {
				return false, err
			}
		}
		return true, nil
	})
	return errors.Join(err, a.awaitEvents(ctx))
}
