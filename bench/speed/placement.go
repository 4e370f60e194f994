package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/placement"
	"plimsoll.dev/plimsoll/internal/fixture/large"
	"plimsoll.dev/plimsoll/test/lab"
)

// placement gives the model and kube-scheduler the same Pending pods, in the same order.
func (b *bench) placement(ctx context.Context) error {
	objects := &large.New(large.Size{Nodes: 1000, Pods: 10_000}).Objects
	rand.New(rand.NewPCG(1, 0)).Shuffle(len(objects.Pods), func(i, j int) { objects.Pods[i], objects.Pods[j] = objects.Pods[j], objects.Pods[i] })
	ours, err := modelSeconds(objects)
	if err != nil {
		return err
	}
	theirs, err := b.schedulerSeconds(ctx, objects)
	if err != nil {
		return err
	}
	const target = 200
	pods := float64(len(objects.Pods))
	row("placing, pods per CPU-second / kube-scheduler", pods/ours, pods/theirs, fmt.Sprint(">= ", target), theirs >= target*ours)
	return nil
}

// modelSeconds includes setting the model up, and collecting its garbage.
func modelSeconds(objects *cluster.Objects) (float64, error) {
	const rounds = 20
	c := cluster.Build(objects)
	var pods []placement.Pod
	for _, object := range objects.Pods {
		pod := c.Pod(object.Namespace, object.Name)
		pods = append(pods, placement.Pod{Pod: pod, Shape: pod.Shape})
	}
	runtime.GC()
	before, err := cpuSeconds(os.Getpid())
	for range rounds {
		model := placement.New(c, pods)
		for i, pod := range pods {
			n := model.Schedule(placement.PodID(i))
			if n == placement.Nowhere {
				return 0, fmt.Errorf("the model finds no node for %s", pod.Name)
			}
			model.Bind(placement.PodID(i), n)
		}
	}
	after, afterErr := cpuSeconds(os.Getpid())
	return (after - before) / rounds, errors.Join(err, afterErr)
}

// schedulerSeconds counts only the scheduler's own process, from its start until no pod is Pending.
func (b *bench) schedulerSeconds(ctx context.Context, objects *cluster.Objects) (float64, error) {
	cp, err := b.StartControlPlane(ctx)
	if err != nil {
		return 0, err
	}
	// Pods that are there before it starts cost it less than those that it is told of one by one.
	if err := cp.Create(ctx, objects); err != nil {
		return 0, err
	}
	scheduler, err := cp.StartScheduler(ctx)
	if err != nil {
		return 0, err
	}
	err = lab.Eventually(ctx, func(ctx context.Context) error {
		pending, err := cp.Client.CoreV1().Pods(corev1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=", Limit: 1})
		if err == nil && len(pending.Items) > 0 {
			err = fmt.Errorf("%s is still Pending", pending.Items[0].Name)
		}
		return err
	})
	seconds, cpuErr := cpuSeconds(scheduler.PID())
	return seconds, errors.Join(err, cpuErr)
}
