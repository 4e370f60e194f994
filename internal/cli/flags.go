package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/internal/render"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return "NAME" }

func (c choice[T]) Set(word string) error {
	if !slices.Contains(c.allowed, T(word)) {
		return fmt.Errorf("must be one of %s", strings.Join(c.words(), ", "))
	}
	*c.value = T(word)
	return nil
}

func (c choice[T]) words() []string {
	words := make([]string, len(c.allowed))
	for i, word := range c.allowed {
		words[i] = string(word)
	}
	return words
}

func (c choice[T]) register(cmd *cobra.Command, name, shorthand, usage string) {
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(c.words(), ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.words(), cobra.ShellCompDirectiveNoFileComp)))
}

func noArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; objects follow -f, and a history follows --usage", args[0])
	}
	return nil
}

// registerOutput adds -o, with the formats that every document has and any others.
func registerOutput(cmd *cobra.Command, options *render.Options, others ...render.Format) {
	options.Format = render.Table
	formats := append([]render.Format{render.Table, render.JSON, render.YAML, render.Markdown}, others...)
	choice[render.Format]{&options.Format, formats}.register(cmd, "output", "o", "output format")
	cmd.Flags().BoolVar(&options.All, "all", false, "list every row in tables, not just the first few")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) { suitTerminal(options, cmd.OutOrStdout()) }
}
