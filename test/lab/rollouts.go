package lab

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// StartRollouts starts the scheduler and the controllers for objects that Create has made, so that they roll out as in any cluster.
// No CronJob runs, as the lab's pods never finish. PlayKubelets must be running.
func (cp *ControlPlane) StartRollouts(ctx context.Context, o *cluster.Objects, flags ...string) error {
	if _, err := cp.StartScheduler(ctx); err != nil {
		return err
	}
	if _, err := cp.StartControllersWith(ctx, append(flags, "--controllers=*,-node-lifecycle-controller,-cronjob-controller")...); err != nil {
		return err
	}
	for _, c := range o.Controllers {
		if c.Kind != "StatefulSet" && c.Kind != "DaemonSet" {
			continue
		}
		if err := cp.startRolling(ctx, c); err != nil {
			return fmt.Errorf("%s %s: %w", c.Kind, c.Name, err)
		}
	}
	return nil
}

// startRolling gives a controller the usual update strategy, once the pods that it was handed are marked as up to date.
func (cp *ControlPlane) startRolling(ctx context.Context, c *cluster.Controller) error {
	apps, pods, own := cp.Client.AppsV1(), cp.Client.CoreV1().Pods(c.Namespace), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(c.Selector)}
	var hash string
	err := Eventually(ctx, func(ctx context.Context) error {
		revisions, err := apps.ControllerRevisions(c.Namespace).List(ctx, own)
		if err != nil || len(revisions.Items) == 0 {
			return errors.Join(err, errors.New("it has no revision"))
		}
		hash = revisions.Items[0].Name
		if c.Kind == "DaemonSet" {
			hash = revisions.Items[0].Labels[appsv1.ControllerRevisionHashLabelKey]
		}
		return nil
	})
	list, listErr := pods.List(ctx, own)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	for _, pod := range list.Items {
		label := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, appsv1.ControllerRevisionHashLabelKey, hash)
		if _, err := pods.Patch(ctx, pod.Name, types.MergePatchType, label, metav1.PatchOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return cp.SetRollingUpdate(ctx, c)
}

// SetRollingUpdate gives a StatefulSet or a DaemonSet the usual update strategy. Create gives them OnDelete.
func (cp *ControlPlane) SetRollingUpdate(ctx context.Context, c *cluster.Controller) (err error) {
	apps := cp.Client.AppsV1()
	rolling := []byte(`{"spec": {"updateStrategy": {"type": "RollingUpdate"}}}`)
	switch c.Kind {
	case "DaemonSet":
		_, err = apps.DaemonSets(c.Namespace).Patch(ctx, c.Name, types.MergePatchType, rolling, metav1.PatchOptions{})
	case "StatefulSet":
		_, err = apps.StatefulSets(c.Namespace).Patch(ctx, c.Name, types.MergePatchType, rolling, metav1.PatchOptions{})
	}
	return err
}
