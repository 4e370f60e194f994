package files

import (
	stdjson "encoding/json"
	"sync"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// decoder reads one kind of object, in any version that was ever served.
type decoder struct {
	// groups lists the API groups that have the kind. Others may have a namesake.
	groups []string
	global bool

	decode func(*value) (*entry, error)
}

var decoders = sync.OnceValue(func() map[string]decoder {
	core, apps, batch, storage := []string{""}, []string{"apps", "extensions"}, []string{"batch"}, []string{"storage.k8s.io"}
	return map[string]decoder{
		"Node":                  {core, true, typed(func(o *cluster.Objects) *[]*corev1.Node { return &o.Nodes }, checkNode)},
		"Pod":                   {core, false, typed(func(o *cluster.Objects) *[]*corev1.Pod { return &o.Pods }, checkPod)},
		"Namespace":             {core, true, typed(func(o *cluster.Objects) *[]*corev1.Namespace { return &o.Namespaces }, nil)},
		"Service":               {core, false, typed(func(o *cluster.Objects) *[]*corev1.Service { return &o.Services }, nil)},
		"LimitRange":            {core, false, typed(func(o *cluster.Objects) *[]*corev1.LimitRange { return &o.LimitRanges }, checkLimitRange)},
		"ResourceQuota":         {core, false, typed(func(o *cluster.Objects) *[]*corev1.ResourceQuota { return &o.Quotas }, checkQuota)},
		"PersistentVolumeClaim": {core, false, typed(func(o *cluster.Objects) *[]*corev1.PersistentVolumeClaim { return &o.Claims }, nil)},
		"PersistentVolume":      {core, true, typed(func(o *cluster.Objects) *[]*corev1.PersistentVolume { return &o.Volumes }, nil)},
		"StorageClass":          {storage, true, typed(func(o *cluster.Objects) *[]*storagev1.StorageClass { return &o.StorageClasses }, nil)},
		"CSINode":               {storage, true, typed(func(o *cluster.Objects) *[]*storagev1.CSINode { return &o.CSINodes }, nil)},

		"PriorityClass": {[]string{"scheduling.k8s.io"}, true,
			typed(func(o *cluster.Objects) *[]*schedulingv1.PriorityClass { return &o.PriorityClasses }, nil)},
		"PodDisruptionBudget": {[]string{"policy"}, false,
			typed(func(o *cluster.Objects) *[]*policyv1.PodDisruptionBudget { return &o.Budgets }, upgradeBudget)},
		"HorizontalPodAutoscaler": {[]string{"autoscaling"}, false,
			typed(func(o *cluster.Objects) *[]*autoscalingv2.HorizontalPodAutoscaler { return &o.HPAs }, upgradeHPA)},
		"VerticalPodAutoscaler": {[]string{"autoscaling.k8s.io"}, false, decodeVPA},

		"Deployment":            {apps, false, decodeController},
		"ReplicaSet":            {apps, false, decodeController},
		"StatefulSet":           {apps, false, decodeController},
		"DaemonSet":             {apps, false, decodeController},
		"ReplicationController": {core, false, decodeController},
		"Job":                   {batch, false, decodeController},
		"CronJob":               {batch, false, decodeController},
	}
})

// typed decodes into an API type, then lets finish, which may be nil, check or upgrade it.
func typed[T any, P interface {
	*T
	metav1.Object
	runtime.Object
}](list func(*cluster.Objects) *[]P, finish func(*value, P) error) func(*value) (*entry, error) {
	return func(v *value) (*entry, error) {
		object, _ := any(v.pod).(P)
		if object == nil {
			object = new(T)
			if err := v.decode(object); err != nil {
				return nil, err
			}
		}
		if finish != nil {
			if err := finish(v, object); err != nil {
				return nil, err
			}
		}
		// A typed list's items have no kind, and must still equal their copies that do.
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		return &entry{object: object, store: func(o *cluster.Objects) { *list(o) = append(*list(o), object) }}, nil
	}
}

// upgradeBudget converts from policy/v1beta1, in which an empty selector matched no pod.
func upgradeBudget(v *value, budget *policyv1.PodDisruptionBudget) error {
	if v.APIVersion != "policy/v1beta1" {
		return nil
	}
	if s := budget.Spec.Selector; s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		budget.Spec.Selector = nil
	}
	return nil
}

// olderMetric is a metric of autoscaling/v2beta1, which autoscaling/v1 keeps in an annotation.
type olderMetric struct {
	Resource, ContainerResource *struct {
		Name                     corev1.ResourceName
		Container                string
		TargetAverageUtilization *int32
	}
}

// upgradeHPA converts from autoscaling/v1 and v2beta1.
func upgradeHPA(v *value, hpa *autoscalingv2.HorizontalPodAutoscaler) error {
	var older struct {
		Spec struct {
			TargetCPUUtilizationPercentage *int32
			Metrics                        []olderMetric
		}
	}
	// encoding/json matches the names whatever their case, and the text has already been decoded once.
	if err := stdjson.Unmarshal(v.text(), &older); err != nil {
		return v.errorf("spec: a utilization target must be a whole number")
	}
	metrics := older.Spec.Metrics
	if annotation := hpa.Annotations["autoscaling.alpha.kubernetes.io/metrics"]; len(metrics) == 0 && annotation != "" {
		if err := stdjson.Unmarshal([]byte(annotation), &metrics); err != nil {
			return v.unrealf("the annotation that holds its metrics is not valid")
		}
		hpa.Spec.Metrics = make([]autoscalingv2.MetricSpec, len(metrics))
	}
	for i, m := range metrics {
		if r := m.Resource; r != nil && r.TargetAverageUtilization != nil {
			hpa.Spec.Metrics[i].Resource = &autoscalingv2.ResourceMetricSource{Name: r.Name, Target: utilization(r.TargetAverageUtilization)}
		}
		if r := m.ContainerResource; r != nil && r.TargetAverageUtilization != nil {
			hpa.Spec.Metrics[i].ContainerResource = &autoscalingv2.ContainerResourceMetricSource{
				Name: r.Name, Container: r.Container, Target: utilization(r.TargetAverageUtilization),
			}
		}
	}
	if percent := older.Spec.TargetCPUUtilizationPercentage; percent != nil {
		hpa.Spec.Metrics = append(hpa.Spec.Metrics, autoscalingv2.MetricSpec{
			Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: utilization(percent)},
		})
	}
	return nil
}

func utilization(percent *int32) autoscalingv2.MetricTarget {
	return autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: percent}
}

func decodeVPA(v *value) (*entry, error) {
	var vpa struct {
		metav1.ObjectMeta `json:"metadata"`

		Spec struct {
			TargetRef    autoscalingv2.CrossVersionObjectReference `json:"targetRef"`
			UpdatePolicy struct {
				// UpdateMode is not a string, because YAML reads a bare Off as false.
				UpdateMode any `json:"updateMode"`
			} `json:"updatePolicy"`
		} `json:"spec"`
	}
	if err := v.decode(&vpa); err != nil {
		return nil, err
	}
	return &entry{object: &vpa, store: func(o *cluster.Objects) {
		if mode, target := vpa.Spec.UpdatePolicy.UpdateMode, vpa.Spec.TargetRef; mode != "Off" && mode != false {
			o.VPAs = append(o.VPAs, &cluster.VPA{Namespace: vpa.Namespace, Name: vpa.Name, TargetKind: target.Kind, TargetName: target.Name})
		}
	}}, nil
}
