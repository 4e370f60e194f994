package apply

import (
	"context"
	"fmt"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/rollout"
)

// Verify reports whether some of a plan's workloads have their new sizes and are healthy. It only lists.
func Verify(ctx context.Context, o Options, plan *v1alpha1.Plan, workloads []*v1alpha1.WorkloadPlan) (bool, error) {
	objects, err := o.Read(ctx)
	if err != nil {
		return false, err
	}
	c := cluster.Build(objects)
	if kind := c.Forbidden("Pod", "Deployment", "StatefulSet", "DaemonSet", "CronJob", "HorizontalPodAutoscaler"); kind != "" {
		return false, fmt.Errorf("listing %ss is forbidden; grant what deploy/rbac.yaml does", kind)
	}
	if err := rollout.CheckCluster(c, plan); err != nil {
		return false, err
	}
	well := 0
	for _, planned := range workloads {
		if problem := rollout.Problem(c.Workload(planned.ObjectRef), plan, planned); problem != "" {
			say(o.Out, "%s is %s.", planned.ObjectRef, problem)
		} else {
			well++
		}
	}
	if len(workloads) == 0 {
		say(o.Out, "The plan counts on no workload's change, so there is none to check.")
	} else {
		say(o.Out, "Live and healthy: %d of %d workloads.", well, len(workloads))
	}
	breach := ""
	if o.Check != nil {
		if breach, err = o.Check(ctx); err != nil {
			return false, fmt.Errorf("running the check: %w", err)
		}
	}
	if breach != "" {
		say(o.Out, "The check has a result: %s.", breach)
	}
	return well == len(workloads) && breach == "", nil
}
