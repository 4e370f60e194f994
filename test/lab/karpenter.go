package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// KarpenterClass is the name of the KWOKNodeClass that StartKarpenter makes.
const KarpenterClass = "default"

// StartupTaint is a taint that PlayMachines takes off each new node, as a network agent would.
const StartupTaint = "example.com/agent-not-ready"

// RunningKarpenter is Karpenter with its provider kwok, which makes Node objects and no machines.
type RunningKarpenter struct {
	*Process
	metricsURL string
}

// StartKarpenter installs Karpenter's CRDs, and starts it with some instance types, each on demand in each of the zones.
// It listens on every interface, so the caller must be in a network namespace of its own.
func (cp *ControlPlane) StartKarpenter(ctx context.Context, types []v1alpha1.InstanceType, zones []string) (*RunningKarpenter, error) {
	if err := checkOwnNetwork(); err != nil {
		return nil, err
	}
	l := cp.lab
	program, findErr := Find(Karpenter)
	ports, portErr := FreePorts(2)
	typesFile, typesErr := l.write("instance-types.json", kwokTypes(types, zones))
	class, classErr := l.write("class.yaml", "apiVersion: karpenter.kwok.sh/v1alpha1\nkind: KWOKNodeClass\nmetadata: {name: "+KarpenterClass+"}")
	// Karpenter has no flag for its kubeconfig, and the lab's folder is its home.
	homeErr := errors.Join(os.Mkdir(filepath.Join(l.Dir, ".kube"), 0o700), os.Symlink(cp.Kubeconfig, filepath.Join(l.Dir, ".kube", "config")))
	if err := errors.Join(findErr, portErr, typesErr, classErr, homeErr); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"create", "-f", filepath.Join(filepath.Dir(program), "..", "karpenter-crds")},
		{"wait", "--for=condition=Established", "crd", "--all"},
		{"create", "-f", class},
	} {
		if _, err := l.Output(ctx, l.Dir, Kubectl, args...); err != nil {
			return nil, err
		}
	}
	process, err := l.start(ctx, Karpenter, answers(fmt.Sprintf("http://127.0.0.1:%d/readyz", ports[1])),
		"--disable-leader-election", "--instance-types-file-path="+typesFile, "--batch-max-duration=3s",
		fmt.Sprint("--metrics-port=", ports[0]), fmt.Sprint("--health-probe-port=", ports[1]))
	return &RunningKarpenter{Process: process, metricsURL: fmt.Sprintf("http://127.0.0.1:%d/metrics", ports[0])}, err
}

// kwokTypes returns a catalog in the provider's own format.
func kwokTypes(types []v1alpha1.InstanceType, zones []string) string {
	var list []any
	for _, t := range types {
		var offerings []any
		for _, zone := range zones {
			offerings = append(offerings, map[string]any{"Price": t.PricePerHour, "Requirements": []corev1.NodeSelectorRequirement{
				{Key: "karpenter.sh/capacity-type", Operator: corev1.NodeSelectorOpIn, Values: []string{"on-demand"}},
				{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
			}})
		}
		list = append(list, map[string]any{
			"name": t.Name, "architecture": t.Arch, "operatingSystems": []string{"linux"}, "offerings": offerings,
			"resources": map[string]string{"cpu": t.CPU.String(), "memory": t.Memory.String(), "pods": strconv.Itoa(t.Pods)},
		})
	}
	text, _ := json.Marshal(list) // Strings and numbers cannot fail to encode.
	return string(text)
}

// singleNodeScans matches how often Karpenter has tried single-node consolidation, which it does only if no other method has found anything.
var singleNodeScans = regexp.MustCompile(`decision_evaluation_duration_seconds_count\{consolidation_type="single".*\} (\d+)`)

// Scans returns how many times Karpenter has come to its last method of consolidation.
func (k *RunningKarpenter) Scans(ctx context.Context) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, k.metricsURL, nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	match := singleNodeScans.FindSubmatch(text)
	if match == nil || err != nil {
		return 0, err
	}
	return strconv.Atoi(string(match[1]))
}

// PlayMachines does for each new node what its machine would, until the context ends: it reports its capacity and that it is
// Ready, and takes off the StartupTaint. It ignores a write that fails, because the node has then changed, and that brings another event.
func (cp *ControlPlane) PlayMachines(ctx context.Context, types []v1alpha1.InstanceType) {
	nodes := cp.Client.CoreV1().Nodes()
	for ctx.Err() == nil { // The API server ends a watch now and then.
		changes, err := nodes.Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		for event := range changes.ResultChan() {
			node, ok := event.Object.(*corev1.Node)
			if !ok || event.Type == watch.Deleted {
				continue
			}
			isStartup := func(t corev1.Taint) bool { return t.Key == StartupTaint }
			i := slices.IndexFunc(types, func(t v1alpha1.InstanceType) bool { return t.Name == node.Labels[corev1.LabelInstanceTypeStable] })
			switch {
			case len(node.Status.Conditions) == 0 && i >= 0:
				node.Status.Capacity = corev1.ResourceList{
					corev1.ResourceCPU: types[i].CPU, corev1.ResourceMemory: types[i].Memory, corev1.ResourcePods: *node.Status.Allocatable.Pods(),
				}
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
				_, _ = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
			case slices.ContainsFunc(node.Spec.Taints, isStartup):
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isStartup)
				_, _ = nodes.Update(ctx, node, metav1.UpdateOptions{})
			}
		}
	}
}
