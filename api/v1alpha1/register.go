package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the custom resources.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "plimsoll.dev", Version: "v1alpha1"}
}

// AddToScheme registers the custom resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &ColocationPool{}, &ColocationPoolList{}, &ColocationNode{}, &ColocationNodeList{},
		&OnlinePool{}, &OnlinePoolList{}, &Reservation{}, &ReservationList{}, &PodInventory{}, &PodInventoryList{},
		&Autosizer{}, &AutosizerList{}, &WorkloadSize{}, &WorkloadSizeList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
