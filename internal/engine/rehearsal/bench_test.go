package rehearsal

import (
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/engine/usage"
	"plimsoll.dev/plimsoll/internal/source/demo"
)

func BenchmarkDemoHistory(b *testing.B) {
	objects, history := demo.Generate()
	c := cluster.Build(objects)
	u, err := usage.Measure(c, history, 0)
	p, policyErr := policy.New(v1alpha1.Policy{})
	if err != nil || policyErr != nil {
		b.Fatal(err, policyErr)
	}
	for b.Loop() {
		if _, err := Run(Input{Cluster: c, Usage: u, Policy: p}, &v1alpha1.Plan{}); err != nil {
			b.Fatal(err)
		}
	}
}
