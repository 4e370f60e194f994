package monitoring

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/test/lab"
)

type rules struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr string
			Annotations map[string]string
		}
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(append([]string{lab.Root()}, path...)...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEachAlertFiresAndClears(t *testing.T) {
	if _, err := lab.ForTest(t, lab.Promtool).Output(t.Context(), "testdata", lab.Promtool, "test", "rules", "alerts.yaml"); err != nil {
		t.Fatal(err)
	}
	cases := parse[struct {
		Tests []struct {
			Checks []struct {
				Alertname string
				Expected  []any `json:"exp_alerts"`
			} `json:"alert_rule_test"`
		}
	}](t, read(t, "test", "monitoring", "testdata", "alerts.yaml"))
	fired, cleared := map[string]bool{}, map[string]bool{}
	for _, test := range cases.Tests {
		for _, check := range test.Checks {
			name := check.Alertname
			fired[name], cleared[name] = fired[name] || len(check.Expected) > 0, cleared[name] || (fired[name] && len(check.Expected) == 0)
		}
	}
	runbook := read(t, "docs", "alerts.md")
	for _, rule := range parse[rules](t, read(t, "charts", "plimsoll", "files", "alerts.yaml")).Groups[0].Rules {
		if !cleared[rule.Alert] {
			t.Errorf("no test fires %s and then clears it", rule.Alert)
		}
		if !strings.Contains(runbook, "\n## "+rule.Alert+"\n") || rule.Annotations["runbook"] != "docs/alerts.md#"+strings.ToLower(rule.Alert) {
			t.Errorf("%s has no entry in the runbook, or does not point to it", rule.Alert)
		}
	}
}

// The real node's test shows that the documented metrics are those that are served.
func TestRulesAndDashboardUseDocumentedMetrics(t *testing.T) {
	documented := read(t, "docs", "monitoring.md") + read(t, "docs", "autosizer.md")
	for _, file := range []string{"alerts.yaml", "plimsoll.json", "autosizer.json"} {
		for _, name := range regexp.MustCompile(`plimsoll_\w+`).FindAllString(read(t, "charts", "plimsoll", "files", file), -1) {
			if !strings.Contains(documented, "`"+name+"`") {
				t.Errorf("%s uses %s, which is not documented", file, name)
			}
		}
	}
}

func TestChartShipsThem(t *testing.T) {
	l := lab.ForTest(t, lab.Helm)
	chart, err := lab.Chart()
	if err != nil {
		t.Fatal(err)
	}
	type object struct {
		Kind     string
		Metadata struct{ Labels map[string]string }
		Spec     json.RawMessage
		Data     map[string]string
	}
	render := func(flags ...string) map[string]object {
		text, err := l.Output(t.Context(), "", lab.Helm, append([]string{"template", chart, "--show-only=templates/monitoring.yaml"}, flags...)...)
		if err != nil {
			t.Fatal(err)
		}
		objects := map[string]object{}
		for document := range strings.SplitSeq(text, "\n---\n") {
			o := parse[object](t, document)
			objects[o.Kind] = o
		}
		return objects
	}
	const operator = "--api-versions=monitoring.coreos.com/v1"
	for flags, want := range map[string]bool{"--debug=false": false, operator: true, "--set=monitoring.operator=true": true, operator + " --set=monitoring.operator=false": false} {
		if _, has := render(strings.Fields(flags)...)["ServiceMonitor"]; has != want {
			t.Errorf("with %s there is a ServiceMonitor: %t", flags, has)
		}
	}

	objects := render(operator, "--set=monitoring.runbookURL=https://example.com/alerts,monitoring.labels.release=kps")
	monitor := parse[struct {
		Selector struct{ MatchLabels map[string]string }
	}](t, string(objects["ServiceMonitor"].Spec))
	for key, value := range monitor.Selector.MatchLabels {
		if objects["Service"].Metadata.Labels[key] != value {
			t.Errorf("the Service lacks the label %s=%s", key, value)
		}
	}
	first := parse[rules](t, string(objects["PrometheusRule"].Spec)).Groups[0].Rules[0]
	if first.Annotations["runbook_url"] != "https://example.com/alerts#plimsollcontrollerdown" || objects["PrometheusRule"].Metadata.Labels["release"] != "kps" {
		t.Errorf("the rules have %v and %v", first.Annotations, objects["PrometheusRule"].Metadata.Labels)
	}
	if dashboard := objects["ConfigMap"].Data["plimsoll.json"]; strings.TrimSpace(dashboard) != strings.TrimSpace(read(t, "charts", "plimsoll", "files", "plimsoll.json")) {
		t.Errorf("the dashboard has been changed on its way: %s", dashboard)
	}
	if objects["ConfigMap"].Data["autosizer.json"] != "" || render("--set=autosizer.enabled=true")["ConfigMap"].Data["autosizer.json"] == "" {
		t.Error("the Autosizers' dashboard does not follow autosizer.enabled")
	}
}
