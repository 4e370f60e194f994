package online

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// A blocker is a pod that keeps new pods off an overcommitted node whose pods request more than its pool now allows, so
// that the node's advertised allocatable can fall as pods leave.

const (
	// blockerLifetime is the deadline of a blocker pod. It bounds how long a node stays blocked if the controller is
	// down.
	blockerLifetime = time.Hour
	// daemonLabel is on every pod that the DaemonSet controller creates, and on no other.
	daemonLabel = "pod-template-generation"
	// appLabel has the value "plimsoll" on the pods of the controller and of the uninstall Job, which must be able to run anywhere.
	appLabel = "app.kubernetes.io/name"
)

// BlockerName returns the name of a node's blocker. It has a hash of the node's name, which could itself be too long.
func BlockerName(node *v1alpha1.ColocationNode) string {
	hash := sha256.Sum256([]byte(node.Name))
	return fmt.Sprintf("blocker-%x", hash[:10])
}

// Blocker returns a pod that keeps new pods off a node, so that none takes the room of one that leaves. It has no image yet.
//
// It does so by anti-affinity, which exempts the pods of DaemonSets and Plimsoll's own.
// A taint could not: no DaemonSet creates a pod for a node whose taint it does not tolerate,
// and Cluster Autoscaler would expect the taint on the nodes that it adds.
func Blocker(node *v1alpha1.ColocationNode, namespace string) *corev1.Pod {
	newPods := corev1.PodAffinityTerm{
		TopologyKey: corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: daemonLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
			{Key: appLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"plimsoll"}},
		}},
		NamespaceSelector: &metav1.LabelSelector{}, // An empty selector matches every namespace.
	}
	// The node has no room left. The zeros are explicit, so that no LimitRange fills them in and no ResourceQuota asks for them.
	nothing := corev1.ResourceList{corev1.ResourceCPU: resource.Quantity{}, corev1.ResourceMemory: resource.Quantity{}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      BlockerName(node),
			Labels:    map[string]string{v1alpha1.BlockerLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindColocationNode, Name: node.Name, UID: node.UID, Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{
			NodeName:   node.Name,
			Containers: []corev1.Container{{Name: "blocker", Resources: corev1.ResourceRequirements{Requests: nothing, Limits: nothing}}},
			Affinity: &corev1.Affinity{
				PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{newPods}},
			},
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			PriorityClassName:             v1alpha1.ReservationPriorityClass,
			ActiveDeadlineSeconds:         new(int64(blockerLifetime.Seconds())),
			TerminationGracePeriodSeconds: new(int64(0)),
		},
	}
}
