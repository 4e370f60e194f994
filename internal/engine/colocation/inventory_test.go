package colocation

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestAnInventoryGivesBackWhatAGuardUses(t *testing.T) {
	pods := []*Pod{
		{
			NamespacedName:  types.NamespacedName{Namespace: "a", Name: "job"},
			UID:             "1",
			CgroupUID:       "1",
			QoS:             corev1.PodQOSBestEffort,
			Batch:           true,
			Priority:        7,
			Allocated:       cluster.Amounts{500, gib},
			Limits:          cluster.Amounts{0, 2 * gib},
			ContainerLimits: map[string]cluster.Amounts{"abc": {0, 2 * gib}},
			Leaving:         true,
		},
		{
			NamespacedName: types.NamespacedName{Namespace: "b", Name: "static"}, UID: "2", CgroupUID: "hash", QoS: corev1.PodQOSBurstable,
			Requests: cluster.Amounts{100, gib}, TakesSoftLimit: true, Started: epoch().Add(time.Hour),
		},
	}
	if diff := cmp.Diff(pods, PodsIn(Inventory([]*Pod{pods[1], pods[0]})), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}
