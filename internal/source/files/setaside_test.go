package files_test

import (
	"fmt"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/files"
)

const webYAML = nodeYAML + `---
{apiVersion: v1, kind: Namespace, metadata: {name: a}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: a}, spec: {template: {spec: {containers: [{name: app}]}}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web-1, namespace: a, ownerReferences: [{kind: Deployment, name: web, controller: true}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1-x, namespace: a, ownerReferences: [{kind: ReplicaSet, name: web-1, controller: true}]}
spec: {nodeName: n1, containers: [{name: app}]}
---
`

func TestAnOddObjectIsSetAside(t *testing.T) {
	const typo = "containers: [{name: app, resources: {requests: {cpu: 500M}}}]"
	podWith := func(spec string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: odd, namespace: a, " +
			"ownerReferences: [{kind: ReplicaSet, name: web-1, controller: true}]}, spec: {" + spec + "}}"
	}
	for _, tt := range []struct{ name, object, want string }{
		{
			"an old ReplicaSet touches nothing",
			"{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: odd, namespace: a, " +
				"ownerReferences: [{kind: Deployment, name: web, controller: true}]}, " +
				"spec: {replicas: 0, template: {spec: {" + typo + "}}}}",
			"[ReplicaSet a/odd]",
		},
		{"a Pending pod touches its workload", podWith(typo), "[Pod a/odd] workload"},
		{"a pod on a node touches that too", podWith("nodeName: n1, " + typo), "[Pod a/odd] workload incomplete"},
		{"a node", "{apiVersion: v1, kind: Node, metadata: {name: odd}, status: {allocatable: {memory: 8Ei}}}", "[Node odd]"},
		{"a Service's variable", "{apiVersion: v1, kind: Service, metadata: {name: odd}, spec: {ports: [{port: '${PORT}'}]}}",
			"[Service default/odd]"},
		{
			"an HPA's variable",
			"apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: odd, namespace: a}\nspec:\n  maxReplicas: ${MOST:=5}\n",
			"[HorizontalPodAutoscaler a/odd] scaling",
		},
		{
			"an HPA of another namespace",
			"apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: odd, namespace: b}\nspec:\n  maxReplicas: ${MOST}\n",
			"[HorizontalPodAutoscaler b/odd]",
		},
		{
			"a budget that is not YAML until its variable is replaced",
			"apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: odd\nspec: {minAvailable: ${LEAST}}\n",
			"[PodDisruptionBudget default/odd] pinned",
		},
		{
			"a budget with a variable as its namespace",
			"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: odd, namespace: '${NS}'}, spec: {maxUnavailable: 0}}",
			"[PodDisruptionBudget ${NS}/odd] pinned",
		},
		{"a kind that is never needed", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: odd}\ndata: {host: ${HOST}}\n", "[]"},
		{"a custom resource's metadata", "{apiVersion: example.com/v1, kind: Thing, metadata: {name: odd, labels: '${LABELS}'}}", "[]"},
	} {
		objects, err := read(webYAML + tt.object)
		if err != nil {
			t.Errorf("%s: %v", tt.name, err)
			continue
		}
		objects.Whole = true
		c := cluster.Build(objects)
		words := []string{fmt.Sprint(c.Info.SetAside)}
		for _, sign := range []struct {
			word  string
			holds bool
		}{
			{"workload", c.Workloads[0].Unread != ""},
			{"incomplete", c.Info.Incomplete != ""},
			{"scaling", c.Unread("a", "HorizontalPodAutoscaler") != ""},
			{"pinned", len(c.Pods[0].Pins) > 0},
		} {
			if sign.holds {
				words = append(words, sign.word)
			}
		}
		if got := strings.Join(words, " "); got != tt.want || len(c.Workloads) != 1 || len(c.Pods) != 1 {
			t.Errorf("%s: got %s with %+v, want %s", tt.name, got, c.Info, tt.want)
		}
	}
}

func TestTwoClustersAreRefused(t *testing.T) {
	object := func(kind, name, more string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s, resourceVersion: '1', %s}}\n", kind, name, more)
	}
	services := func(uids ...string) (text string) {
		for i, uid := range uids {
			text += object("Service", fmt.Sprint("s", i), "uid: "+uid)
		}
		return text
	}
	daemon := func(name, uid string) string {
		return "---\n{apiVersion: v1, kind: Pod, metadata: {name: " + name +
			", ownerReferences: [{kind: DaemonSet, name: proxy, uid: " + uid + "}]}, spec: {containers: [{name: app}]}}\n"
	}
	for text, refused := range map[string]bool{
		daemon("p1", "a") + daemon("p2", "a"):                                                                                                 false,
		daemon("p1", "a") + daemon("p2", "b"):                                                                                                 true,
		object("Namespace", "kube-system", "uid: a") + object("Namespace", "kube-system", "uid: b"):                                           true,
		object("Namespace", "kube-system", "uid: a") + object("Namespace", "kube-system", "uid: a"):                                           false,
		object("Namespace", "kube-system", "uid: a") + object("Namespace", "kube-system", ""):                                                 false,
		object("Service", "kubernetes", "uid: a") + object("Service", "kubernetes", "uid: b"):                                                 true,
		services("a", "b", "c") + services("d", "e", "f"):                                                                                     true,
		services("a", "b", "c") + services("a", "b", "made-again"):                                                                            false,
		object("Node", "n1", "labels: {alpha.eksctl.io/cluster-name: a}") + object("Node", "n2", "labels: {alpha.eksctl.io/cluster-name: b}"): true,
	} {
		_, err := files.ReadObjects([]string{"-"}, strings.NewReader(text))
		if (err != nil) != refused || (refused && !strings.Contains(err.Error(), "two clusters")) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestOneNamespaceIsNotTheCluster(t *testing.T) {
	namespaces := func(names ...string) (text string) {
		for _, name := range names {
			text += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
		}
		return text
	}
	inShop := nodeYAML + strings.Replace(podYAML, "{name: web}", "{name: web, namespace: shop}", 1)
	for text, incomplete := range map[string]bool{
		inShop:                      true,
		inShop + namespaces("shop"): false,
		inShop + namespaces("shop", "default", "kube-system"): false,
		inShop + namespaces("shop", "billing"):                true,
		inShop + podYAML:                                      false,
	} {
		objects, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := cluster.Build(objects).Info.Incomplete; (got != "") != incomplete {
			t.Errorf("%s gives %q", text, got)
		}
	}
}
