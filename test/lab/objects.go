package lab

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// creator makes objects, links them to their owners, and remembers the first error.
type creator struct {
	*ControlPlane
	uids map[string]types.UID
	err  error
}

// Create puts objects into the cluster with their statuses, as if controllers
// and kubelets had been at work. Owners must come before what they own.
func (cp *ControlPlane) Create(ctx context.Context, o *cluster.Objects) error {
	c, core := &creator{ControlPlane: cp, uids: map[string]types.UID{}}, cp.Client.CoreV1()
	for _, namespace := range o.Namespaces {
		create(ctx, c, core.Namespaces(), namespace)
		if apierrors.IsAlreadyExists(c.err) {
			c.err = nil
		}
	}
	for _, node := range o.Nodes {
		create(ctx, c, core.Nodes(), node)
	}
	for _, node := range o.CSINodes {
		node = node.DeepCopy()
		node.Spec.Drivers[0].NodeID = node.Name
		create(ctx, c, cp.Client.StorageV1().CSINodes(), node)
	}
	for _, service := range o.Services {
		create(ctx, c, core.Services(service.Namespace), service)
	}
	for _, hpa := range o.HPAs {
		create(ctx, c, cp.Client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace), hpa)
	}
	for _, budget := range o.Budgets {
		budgets := cp.Client.PolicyV1().PodDisruptionBudgets(budget.Namespace)
		if stored := create(ctx, c, budgets, budget); c.err == nil {
			stored.Status = budget.Status
			_, c.err = budgets.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
		}
	}
	c.createVolumes(ctx, o)
	for _, controller := range o.Controllers {
		c.createController(ctx, controller)
	}
	for _, pod := range o.Pods {
		if stored := create(ctx, c, core.Pods(pod.Namespace), pod); c.err == nil && pod.Spec.NodeName != "" {
			stored.Status.Phase = pod.Status.Phase
			stored.Status.Conditions = pod.Status.Conditions
			stored.Status.ContainerStatuses = pod.Status.ContainerStatuses
			_, c.err = core.Pods(pod.Namespace).UpdateStatus(ctx, stored, metav1.UpdateOptions{})
		}
	}
	return c.err
}

type creatable[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T interface {
	metav1.Object
	DeepCopy() T
}](ctx context.Context, c *creator, client creatable[T], object T) T {
	if c.err != nil {
		return object
	}
	object = object.DeepCopy()
	for i, owner := range object.GetOwnerReferences() {
		object.GetOwnerReferences()[i].UID = c.uids[object.GetNamespace()+"/"+owner.Kind+"/"+owner.Name]
	}
	stored, err := client.Create(ctx, object, metav1.CreateOptions{})
	if err != nil {
		c.err = fmt.Errorf("creating %s: %w", object.GetName(), err)
	}
	return stored
}

// createVolumes fills in what the API server demands and the model ignores, and binds the claims.
func (c *creator) createVolumes(ctx context.Context, o *cluster.Objects) {
	core, size := c.Client.CoreV1(), corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	for _, volume := range o.Volumes {
		volume = volume.DeepCopy()
		volume.Spec.Capacity = size
		volume.Spec.AccessModes = once
		volume.Spec.CSI.VolumeHandle = volume.Name
		create(ctx, c, core.PersistentVolumes(), volume)
	}
	for _, claim := range o.Claims {
		claim = claim.DeepCopy()
		claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
		claim.Spec.Resources.Requests, claim.Spec.AccessModes = size, once
		create(ctx, c, core.PersistentVolumeClaims(claim.Namespace), claim)
	}
}

func (c *creator) createController(ctx context.Context, from *cluster.Controller) {
	apps, meta, template := c.Client.AppsV1(), from.ObjectMeta, *from.Template
	var stored metav1.Object
	switch from.Kind {
	case "Deployment":
		spec := appsv1.DeploymentSpec{Replicas: from.Replicas, Selector: from.Selector, Template: template}
		if from.Strategy != nil {
			spec.Strategy = *from.Strategy
		}
		stored = create(ctx, c, apps.Deployments(meta.Namespace), &appsv1.Deployment{ObjectMeta: meta, Spec: spec})
	case "ReplicaSet":
		spec := appsv1.ReplicaSetSpec{Replicas: from.Replicas, Selector: from.Selector, Template: template}
		stored = create(ctx, c, apps.ReplicaSets(meta.Namespace), &appsv1.ReplicaSet{ObjectMeta: meta, Spec: spec})
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: from.Replicas, Selector: from.Selector, Template: template}
		spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType // Its pods carry no revision.
		stored = create(ctx, c, apps.StatefulSets(meta.Namespace), &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec})
	case "DaemonSet":
		spec := appsv1.DaemonSetSpec{Selector: from.Selector, Template: template}
		spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		stored = create(ctx, c, apps.DaemonSets(meta.Namespace), &appsv1.DaemonSet{ObjectMeta: meta, Spec: spec})
	case "CronJob":
		spec := batchv1.CronJobSpec{Schedule: from.Schedule, JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}}
		stored = create(ctx, c, c.Client.BatchV1().CronJobs(meta.Namespace), &batchv1.CronJob{ObjectMeta: meta, Spec: spec})
	default:
		c.err = errors.Join(c.err, fmt.Errorf("the lab cannot create a %s", from.Kind))
		return
	}
	c.uids[meta.Namespace+"/"+from.Kind+"/"+from.Name] = stored.GetUID()
}
