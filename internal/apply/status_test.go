package apply

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
)

func TestRolledOut(t *testing.T) {
	const complete = `"status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}`
	for name, c := range map[string]struct {
		fields string
		want   bool
	}{
		"all pods are new and available": {`"spec": {"replicas": 2}, ` + complete, true},
		"the status is of an older spec": {`"metadata": {"generation": 2}, "spec": {"replicas": 2}, ` + complete, false},
		"an old pod is left": {
			`"spec": {"replicas": 2}, "status": {"replicas": 3, "updatedReplicas": 2, "availableReplicas": 2}`, false,
		},
		"a DaemonSet's pod is not available": {
			`"kind": "DaemonSet", "status": {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1}`, false,
		},
		"a paused workload is not waited for": {`"spec": {"replicas": 2, "paused": true}`, true},
		"a CronJob is not waited for":         {`"kind": "CronJob", "metadata": {"generation": 2}`, true},
	} {
		var live object
		if err := json.Unmarshal([]byte("{"+c.fields+"}"), &live); err != nil {
			t.Fatal(err)
		}
		if got := rolledOut(live); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
