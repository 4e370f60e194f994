package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"plimsoll.dev/plimsoll/internal/cli"
)

// manual returns the text of each page, by its path.
func manual() map[string]string {
	pages := map[string]string{}
	for _, path := range append(must(filepath.Glob("../../docs/*.md")), "../../README.md") {
		pages[path] = string(must(os.ReadFile(path)))
	}
	return pages
}

// shownCommand matches a plimsoll command in the manual, and captures its arguments up to any comment, pipe or redirection.
var shownCommand = regexp.MustCompile(`(?m)^ *(?:.*\| )?(?:bin/|kubectl |go run ./cmd/)?plimsoll ([a-z](?:'.*?'|[^#|>\n])*)`)

// Every command that the manual shows must have real flags and values. Those on the demo are run.
func TestTheManualsCommands(t *testing.T) {
	var commands []string
	for _, text := range manual() {
		for _, match := range shownCommand.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
			if !strings.Contains(match[1], "[") { // A command with brackets is a synopsis.
				commands = append(commands, strings.TrimSpace(match[1]))
			}
		}
	}
	slices.Sort(commands)
	commands = slices.Compact(commands)
	if len(commands) < 50 {
		t.Fatalf("only these were found: %q", commands)
	}
	t.Chdir(t.TempDir())
	for _, command := range commands {
		args := strings.Split(strings.TrimSuffix(string(must(exec.Command("sh", "-fc", `printf '%s\n' `+command).Output())), "\n"), "\n")
		cmd, rest, err := cli.NewCommand("plimsoll").Find(args)
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if err == nil {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil {
			t.Errorf("plimsoll %s: %v", command, err)
		}
		// A whole sweep takes long, and overcommit.txtar has a part of one.
		if slices.Contains(args, "--demo") && !slices.Contains(args, "--sweep") {
			if _, stderr, code := runCommand(t, nil, args...); code == 2 {
				t.Errorf("plimsoll %s: %s", command, stderr)
			}
		}
	}
}

func TestTheManualsLinks(t *testing.T) {
	pages := manual()
	for path, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			if link[1] == "" {
				target = path
			}
			anchors := []string{""}
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(pages[target], -1) {
				anchors = append(anchors,
					strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			if _, err := os.Stat(target); err != nil || !slices.Contains(anchors, link[2]) {
				t.Errorf("%s has a link to nothing: %s", path, link[0])
			}
		}
	}
}

func TestTheSchemaAgreesWithTheProgram(t *testing.T) {
	schema := must(jsonschema.NewCompiler().Compile("../../docs/policy.schema.json"))
	policies := map[string]bool{
		"presets: safe": false, "preset: bold": false, "sizing: {history: 14}": false, "sizing: {history: long}": false,
		"workloads: [{name: a, class: gold}]": false, "nodes: {groups: {a: {most: 3}}}": false, "nodes: {maxPods: 1.5}": false,
		"kind: Plan": false,
	}
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual()["../../docs/policy.md"], -1) {
		policies[example[1]] = true
	}
	recorded, _, _ := runCommand(t, nil, "plan", "-f", smallCluster, "-o", "yaml")
	var plan struct{ Policy any }
	must(0, yaml.Unmarshal([]byte(recorded), &plan))
	policies[string(must(yaml.Marshal(plan.Policy)))] = true
	for policy, valid := range policies {
		var value any
		must(0, yaml.Unmarshal([]byte(policy), &value))
		_, stderr, code := runCommand(t, []byte(policy), "plan", "-f", smallCluster, "--policy", "-")
		if err := schema.Validate(value); (err == nil) != valid || (code == 0) != valid {
			t.Errorf("of %q the schema says %v, and the program %q", policy, err, stderr)
		}
	}
}
