package files_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/source/files"
)

const (
	nodeBody = `"metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": 4, "memory": "8Gi"}}`
	podBody  = `"metadata": {"name": "web"}, "spec": {"nodeName": "n1", "containers": [{"name": "app", "resources": {"limits": {"cpu": 0.5}}}]}`
	node     = `{"apiVersion": "v1", "kind": "Node", ` + nodeBody + `}`
	pod      = `{"apiVersion": "v1", "kind": "Pod", ` + podBody + `}`
	list     = `{"apiVersion": "v1", "items": [` + node + ",\n" + pod + `], "kind": "List"}`
	nodeList = `{"apiVersion": "v1", "kind": "NodeList", "items": [{` + nodeBody + "}]}\n"
	podList  = `{"apiVersion": "v1", "kind": "PodList", "items": [{` + podBody + "}]}\n"

	nodeYAML = "apiVersion: v1\nkind: Node\nmetadata: {name: n1}\nstatus: {allocatable: {cpu: 4, memory: 8Gi}}\n"
	podYAML  = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n" +
		"spec:\n  nodeName: n1\n  containers:\n  - {name: app, resources: {limits: {cpu: 500m}}}\n"

	// A log can hold anything.
	logs = "==== START logs for container app of pod default/web ====\n{\"kind\": \"Pod\"\n---\n" +
		"==== END logs for container other of pod default/web ====\n\xff no newline==== END logs for container app of pod default/web ====\n"
)

func read(text string) (*cluster.Objects, error) {
	return files.ReadObjects([]string{"-"}, strings.NewReader(text))
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	if _, err := w.Write([]byte(text)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal("cannot compress")
	}
	return buffer.String()
}

func utf16(t *testing.T, text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEveryFormGivesTheSameCluster(t *testing.T) {
	for name, text := range map[string]string{
		"a List":                  list,
		"objects in a row":        node + pod,
		"a bare array":            "[" + node + "," + pod + "]",
		"typed lists":             nodeList + podList,
		"the same objects twice":  list + nodeList + podList,
		"YAML documents":          "# comment\n---\n" + nodeYAML + "--- # next\n---\n" + podYAML + "...\n",
		"YAML outputs, appended":  nodeYAML + podYAML,
		"YAML with old newlines":  strings.ReplaceAll(nodeYAML+"---\n"+podYAML, "\n", "\r"),
		"flow YAML and JSON":      "---\n{\n  apiVersion: v1, kind: Node, " + nodeBody + ",\n}\n---\n" + pod + "\n# end\n",
		"a dump with logs":        nodeList + logs + podList + logs,
		"a YAML dump with logs":   nodeYAML + "---\n" + podYAML + logs + "---\n",
		"a dump that ends in one": nodeList + podList + logs[:70],
		"a byte order mark":       "\ufeff" + list,
		"UTF-16 from PowerShell":  utf16(t, nodeYAML+"---\n"+podYAML, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":      utf16(t, list, unicode.BigEndian, unicode.UseBOM),
		"comments around JSON":    "# saved on Monday\n\n" + nodeList + "# pods\n  # of all namespaces\n" + podList + "# end",
		"a comment above a dump":  "# saved on Monday\n" + nodeList + logs + podList,
		"gzip":                    gzipped(t, utf16(t, list, unicode.LittleEndian, unicode.UseBOM)),
		"other kinds":             list + `{"apiVersion": "longhorn.io/v1", "kind": "Node", "metadata": {"name": "n2"}, "spec": {"template": 1}}`,
	} {
		objects, err := read(text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		c := cluster.Build(objects)
		if len(c.Nodes) != 1 || len(c.Pods) != 1 || c.Nodes[0].Allocatable != (cluster.Amounts{4000, 8 << 30}) ||
			c.Pods[0].String() != "default/web" || c.Pods[0].Node == nil || c.Pods[0].Shape.Requests[cluster.CPU] != 500 {
			t.Errorf("%s: got %+v", name, c.Info)
		}
	}
}

func TestErrorsNameThePlaceAndTheCauseButNoValue(t *testing.T) {
	const secret = "hunter2"
	zipped := gzipped(t, list)
	for text, want := range map[string]string{
		"":                                              "standard input: no Kubernetes objects found",
		"NAME READY\nweb 1/1\n":                         ":1: expected a Kubernetes object",
		list[:len(list)-20]:                             ":2: the JSON is cut short",
		node + "\n{\"a\": " + secret + "}":              ":2: invalid JSON at column 7",
		nodeYAML + "---\na: b\n\tc: d\n":                ":7: invalid YAML",
		"Error from server (Forbidden): no":             `kubectl's "Error from server" message`,
		"password: *" + secret:                          ":1: invalid YAML: unknown anchor",
		"a: {{ ." + secret + " }}":                      "Helm template",
		zipped[:len(zipped)-12]:                         "the gzip data is damaged or cut short",
		`{"metadata": {"name": "a"}}`:                   "has no kind",
		`{"kind": "pod", "apiVersion": "v1"}`:           "did you mean Pod?",
		`{"kind": "Status", "status": "Failure"}`:       "an error from the API server",
		strings.Replace(list, "0.5", `"`+secret+`"`, 1): `:2: items[1]: Pod "web": spec.containers[0].resources.limits.cpu: must be a quantity`,
		strings.Replace(podYAML, "500m", "-1", 1):       "limits.cpu: must not be negative",
		strings.Replace(podYAML, "500m", `"${CPU}"`, 1): "must be a quantity, such as 250m or 512Mi (if that is a variable, substitute it first)",
		"{kind: Namespace, metadata: {name: a}}\n{kind: Namespace, metadata: {name: b}}": "another document follows this one",
		podYAML + "  - {name: b, env: [{name: PIN, value: [" + secret + "]}]}":           "spec.containers[1].env[0].value: must be a string",

		podYAML + "---\n" + strings.Replace(podYAML, "500m", "1", 1): ":9: Pod \"web\": it differs from the copy at standard input:1",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q\ngives %v\nwant  %s", text, err, want)
		}
	}
}

func TestTheNewestCopyWins(t *testing.T) {
	older := strings.Replace(podYAML, "{name: web}", `{name: web, resourceVersion: "9"}`, 1)
	newer := strings.NewReplacer(`"9"`, `"10"`, "n1", "n2").Replace(older)
	for _, text := range []string{older + newer + podYAML, podYAML + newer + older} {
		if objects, err := read(text); err != nil || objects.Pods[0].Spec.NodeName != "n2" {
			t.Errorf("the copy on n2 should win: %v", err)
		}
	}
}

func TestSignsOfMissingPods(t *testing.T) {
	const dumped = `{"apiVersion": "v1", "kind": "ReplicationControllerList", "items": []}`
	for text, incomplete := range map[string]bool{
		list:                             false,
		podList + logs[:70]:              true,
		list + strings.Repeat(dumped, 2): true,
		list + strings.Repeat(dumped, 4): false,
		`{"kind": "PodList", "metadata": {"continue": "abc"}, "items": []}`: true,
	} {
		if objects, err := read(text); err != nil || (objects.Incomplete != "") != incomplete {
			t.Errorf("%q: got %+v, %v", text, objects, err)
		}
	}
}

func TestOlderHPAVersions(t *testing.T) {
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: app}]}}}\n"
	for version, spec := range map[string]string{
		"v1":      "targetCPUUtilizationPercentage: 60",
		"v2beta1": "metrics: [{type: Resource, resource: {name: cpu, targetAverageUtilization: 60}}]",
		"v2":      "metrics: [{type: Resource, resource: {name: cpu, target: {averageUtilization: 60}}}, {type: Pods}]",
	} {
		objects, err := read(deployment + "apiVersion: autoscaling/" + version + "\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\n" +
			"spec:\n  scaleTargetRef: {kind: Deployment, name: web}\n  " + spec)
		if err != nil {
			t.Fatal(err)
		}
		if targets := cluster.Build(objects).Workloads[0].Targets; len(targets) != 1 || targets[0] != (cluster.Target{HPA: "web", Percent: 60}) {
			t.Errorf("%s: got %+v", version, targets)
		}
	}
}
