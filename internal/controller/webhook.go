package controller

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/colocation"
)

// converter is the webhook. The chart's selectors send it only pods that are labelled batch.
type converter struct{ reader client.Reader }

// Handle lets a pod through unchanged if it cannot do its work. The ValidatingAdmissionPolicy then turns the pod away.
func (c *converter) Handle(ctx context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	var pools v1alpha1.ColocationPoolList
	var ranges corev1.LimitRangeList
	err := errors.Join(json.Unmarshal(request.Object.Raw, &pod), c.reader.List(ctx, &pools), c.reader.List(ctx, &ranges, client.InNamespace(request.Namespace)))
	if err != nil {
		return failOpen(err)
	}
	if len(pod.Spec.Containers) == 0 {
		return admission.Allowed("") // the API server has the right words for that
	}
	if !colocation.Converts(pools.Items) {
		return admission.Allowed("").WithWarnings("no ColocationPool is in Enforce mode, so this batch pod runs as an ordinary one")
	}

	// The patch starts from the pod as it was decoded, so that it leaves alone the fields of a newer Kubernetes.
	before, beforeErr := json.Marshal(&pod)
	if err := colocation.Convert(&pod, ranges.Items); err != nil {
		return admission.Denied("this pod cannot run as batch: " + err.Error())
	}
	after, afterErr := json.Marshal(&pod)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return failOpen(err)
	}
	return admission.PatchResponseFromRaw(before, after)
}

func failOpen(err error) admission.Response {
	return admission.Allowed("").WithWarnings("Plimsoll could not convert this pod: " + err.Error())
}
