package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"plimsoll.dev/plimsoll/internal/cli"
)

// inTerminal starts plimsoll on a pseudo-terminal, and returns the terminal's output and the program's stdin.
func inTerminal(t *testing.T, columns uint16, env []string, args ...string) (io.Reader, io.WriteCloser) {
	t.Helper()
	screen := must(os.OpenFile("/dev/ptmx", os.O_RDWR, 0))
	must(0, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	must(0, unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))),
		os.O_RDWR|unix.O_NOCTTY, 0))
	cmd := limitedCommand(t, "true", args...)
	cmd.Stdout = terminal
	cmd.Stderr = terminal
	cmd.Env = append(cmd.Env, env...)
	stdin := must(cmd.StdinPipe())
	must(0, cmd.Start())
	must(0, terminal.Close())
	t.Cleanup(func() {
		_ = cmd.Wait()
		_ = screen.Close()
	})
	return screen, stdin
}

// readScreen returns the text that is left on the screen, without the lines that were erased.
// It reads until the program has ended, which a terminal reports as an error.
func readScreen(screen io.Reader) string {
	text, _ := io.ReadAll(screen)
	return regexp.MustCompile(`[^\n]*\r\x1b\[K`).ReplaceAllString(strings.ReplaceAll(string(text), "\r\n", "\n"), "")
}

func TestTablesFitTheWindowAndLineUp(t *testing.T) {
	objects := tempFile(t, "objects.yaml", strings.ReplaceAll(string(must(os.ReadFile(smallCluster))), "jobs", "批处理任务"))
	whole, _, _ := runCommand(t, nil, "report", "-f", objects)
	for _, columns := range []int{40, 80, 200} {
		screen, _ := inTerminal(t, uint16(columns), []string{"NO_COLOR=1"}, "report", "-f", objects)
		text := readScreen(screen)
		for line := range strings.Lines(text) {
			if uniseg.StringWidth(line) > columns {
				t.Errorf("this is wider than %d: %s", columns, line)
			}
		}
		for word := range strings.FieldsSeq(whole) {
			if !strings.Contains(text, word) {
				t.Errorf("%q is lost at %d columns", word, columns)
			}
		}
	}
	// The last column is aligned to the right, and each of the five characters takes two cells.
	table := regexp.MustCompile(`(  NAMESPACE.*)\n(.*)\n(.*)`).FindStringSubmatch(whole)[1:]
	if cells := len([]rune(table[2])) + 5; !strings.Contains(table[2], "批处理任务") || cells != len(table[0]) || cells != len(table[1]) {
		t.Errorf("these do not line up:\n%s", strings.Join(table, "\n"))
	}
}

func TestColourFollowsTheEnvironment(t *testing.T) {
	for setting, want := range map[string]bool{"TERM=xterm": true, "NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		screen, _ := inTerminal(t, 100, []string{setting}, "plan", "-f", smallCluster)
		if text := readScreen(screen); strings.Contains(text, "\x1b") != want || !strings.Contains(text, "No node can be retired") {
			t.Errorf("with %s it writes %q", setting, text)
		}
	}
}

func TestLongWorkShowsProgress(t *testing.T) {
	screen, stdin := inTerminal(t, 100, []string{"NO_COLOR=1"}, "plan", "-f", "-")
	lines := bufio.NewReader(screen)
	// The line is erased, and the cursor returned to its start, before each time that it is drawn.
	if said := must(lines.ReadString('g')); !regexp.MustCompile(`^\r\x1b\[K\r\d+s Reading$`).MatchString(said) {
		t.Errorf("while it waits for its input, it says %q", said)
	}
	must(stdin.Write(must(os.ReadFile(smallCluster))))
	must(0, stdin.Close())
	if want, _, _ := runCommand(t, nil, "plan", "-f", smallCluster); readScreen(lines) != want {
		t.Error("the progress has left a trace")
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	queue := []*cobra.Command{cli.NewCommand("plimsoll")}
	for i := 0; i < len(queue); i++ {
		queue = append(queue, queue[i].Commands()...)
		help, _, _ := runCommand(t, nil, append(strings.Fields(queue[i].CommandPath())[1:], "--help")...)
		if !strings.Contains(help, "Examples:") {
			t.Errorf("%s has none", queue[i].CommandPath())
		}
	}
}
