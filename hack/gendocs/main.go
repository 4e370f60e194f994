// Gendocs writes the parts of the documentation that come from the program
// itself: the command reference, the policy's reference and schema, and the demo's output in the README.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/cli"
)

func main() {
	check := flag.Bool("check", false, "fail if a file is out of date, instead of rewriting it")
	flag.Parse()
	log.SetFlags(0)
	if err := errors.Join(
		update("docs/commands.md", reference, *check), update("README.md", demoScreen, *check),
		update("docs/policy.md", policyKeys, *check), replace("docs/policy.schema.json", policySchema, *check),
	); err != nil {
		log.Fatal(err)
	}
}

const (
	begin = "<!-- begin generated: make generate -->\n"
	end   = "<!-- end generated -->\n"
)

// update replaces the text between a file's markers.
func update(path string, generate func() (string, error), check bool) error {
	return replace(path, func() (string, error) {
		old, err := os.ReadFile(path)
		before, rest, begins := strings.Cut(string(old), begin)
		_, after, ends := strings.Cut(rest, end)
		if !begins || !ends {
			return "", errors.Join(err, fmt.Errorf("%s lacks the markers around its generated part", path))
		}
		part, err := generate()
		return before + begin + part + end + after, err
	}, check)
}

func replace(path string, generate func() (string, error), check bool) error {
	present, _ := os.ReadFile(path) // one that is missing is out of date
	wanted, err := generate()
	switch {
	case err != nil || wanted == string(present):
		return err
	case check:
		return fmt.Errorf("%s is out of date; run make generate", path)
	default:
		return os.WriteFile(path, []byte(wanted), 0o644)
	}
}

func run(args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	if code := cli.Main(context.Background(), append([]string{"plimsoll"}, args...), nil, &stdout, &stderr); code != 0 {
		return "", fmt.Errorf("running %v: %s", args, &stderr)
	}
	return stdout.String(), nil
}

func reference() (string, error) {
	var text strings.Builder
	for queue := cli.NewCommand("plimsoll").Commands(); len(queue) > 0; queue = queue[1:] {
		cmd := queue[0]
		if cmd.Name() == "completion" {
			continue // docs/install.md has it
		}
		if queue = append(queue, cmd.Commands()...); cmd.HasSubCommands() && !cmd.HasLocalFlags() {
			continue // it only groups others
		}
		if err := describe(&text, cmd); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}

func describe(text *strings.Builder, cmd *cobra.Command) error {
	help, err := run(append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
	fmt.Fprintf(text, "\n## %s\n\n```text\n%s```\n", cmd.CommandPath(), help)
	return err
}

// demoScreen returns the demo's plan up to its first table of workloads.
func demoScreen() (string, error) {
	plan, err := run("plan", "--demo")
	screen, _, _ := strings.Cut(plan, "\nRaised")
	return "```text\n" + screen + "```\n", err
}
