package instancetype

import (
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

func TestWhichTypeCanReplaceWhich(t *testing.T) {
	for _, tt := range []struct {
		today    string
		can, not []string
	}{
		{"m6i.2xlarge", []string{"c6i.large", "r6i.8xlarge", "m6id.xlarge", "c6in.xlarge"}, []string{"m6a.2xlarge", "m6g.2xlarge", "m5.2xlarge", "m7i.large", "m6i.metal", "made-up"}},
		{"m6id.2xlarge", []string{"r6id.xlarge", "r6idn.xlarge"}, []string{"m6i.2xlarge"}},
		{"m5.large", []string{"r5.large", "c5d.large"}, []string{"m5a.large", "g5.xlarge", "t3.large"}},
		{"m7i.large", []string{"r7i.large"}, []string{"m7i-flex.large"}},
		{"t3.large", []string{"t3.2xlarge"}, []string{"t3a.large", "m3.large"}},
		{"Standard_D8s_v5", []string{"Standard_E4s_v5", "Standard_D8ls_v5", "Standard_D8ds_v5"}, []string{"Standard_D8as_v5", "Standard_D8s_v3", "Standard_D8ps_v5", "Standard_D8_v5"}},
		{"Standard_D8as_v6", []string{"Standard_E8as_v6", "Standard_D4als_v6"}, []string{"Standard_F8as_v6", "Standard_B8as_v2"}},
		{"n2-standard-8", []string{"n2-highmem-4", "n2-custom-8-16384"}, []string{"n2d-standard-8", "e2-standard-8", "c3-standard-8"}},
		{"c3-standard-8-lssd", []string{"c3-standard-22-lssd"}, []string{"c3-highmem-8"}},
		{"made-up", []string{"another-4"}, []string{"m6i.large"}},
	} {
		for _, name := range tt.can {
			if !parseName(name).canReplace(parseName(tt.today)) {
				t.Errorf("%s cannot replace %s", name, tt.today)
			}
		}
		for _, name := range tt.not {
			if parseName(name).canReplace(parseName(tt.today)) {
				t.Errorf("%s can replace %s", name, tt.today)
			}
		}
	}
}

func TestANewNodeReservesWhatTodaysDo(t *testing.T) {
	listed := func(name string, cores, gib int64, allocatable string) v1alpha1.InstanceType {
		t := fx.InstanceType(name, cores, gib)
		t.Allocatable = cluster.AmountsOf(fx.List(allocatable)).Declared()
		t.Pods = 234
		return t
	}
	for name, tt := range map[string]struct {
		today, other v1alpha1.InstanceType
		want         string
	}{
		"a smaller type reserves as much":             {listed("a", 8, 32, "-/-"), listed("b", 4, 16, "-/-"), "3500m/12Gi"},
		"a larger one reserves in proportion":         {listed("a", 8, 32, "-/-"), listed("b", 16, 128, "-/-"), "15/112Gi"},
		"the catalog's figure counts":                 {listed("a", 8, 32, "7500m/28Gi"), listed("b", 16, 128, "15900m/120Gi"), "15900m/120Gi"},
		"less what today's nodes lack against theirs": {listed("a", 8, 32, "7900m/30Gi"), listed("b", 16, 128, "15900m/120Gi"), "15500m/118Gi"},
	} {
		b := fx.New()
		b.Policy.Catalog = []v1alpha1.InstanceType{tt.today, tt.other}
		today := b.AddNodes(1, "7500m/28Gi")[0]
		today.Labels["node.kubernetes.io/instance-type"] = "a"
		today.Labels["karpenter.k8s.aws/instance-local-nvme"] = "474"
		c, _, p := b.Build(t)
		node := NewNode(p, c.Nodes[0], "b", "new")
		if node.Allocatable != cluster.AmountsOf(fx.List(tt.want)) || node.PodSlots != 110 || node.Labels["karpenter.k8s.aws/instance-local-nvme"] != "" {
			t.Errorf("%s: got %v with %d slots and %v, want %s", name, node.Allocatable, node.PodSlots, node.Labels, tt.want)
		}
	}
}
