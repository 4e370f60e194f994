package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"plimsoll.dev/plimsoll/internal/cli"
	"plimsoll.dev/plimsoll/test/lab"
)

// pageOf runs a command with -o html, and returns the file.
func pageOf(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := cli.Main(t.Context(), append(append([]string{"plimsoll"}, args...), "-o", "html"), strings.NewReader(stdin), &stdout,
		&stderr); code != 0 {
		t.Fatalf("%v: %s", args, &stderr)
	}
	path := filepath.Join(t.TempDir(), "page.html")
	if err := os.WriteFile(path, []byte(stdout.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// tab is a browser tab. It fails its test on any console message, any dialog, and any request other than for the page's own file.
type tab struct {
	*testing.T
	ctx context.Context
}

func newTab(t *testing.T) *tab {
	t.Helper()
	l := lab.ForTest(t, lab.Chromium)
	program, _ := lab.Find(lab.Chromium) // ForTest has found it, or skipped the test.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.UserDataDir(l.Dir),
		chromedp.WindowSize(1280, 900),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, expire := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, release := chromedp.NewExecAllocator(ctx, options...)
	ctx, _ = chromedp.NewContext(ctx)
	var mutex sync.Mutex
	var problems []string
	err := chromedp.Listen(ctx, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		if problem := problemIn(event); problem != "" {
			problems = append(problems, problem)
		}
	})
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // If the browser does not close, release kills it.
		release()
		expire()
		mutex.Lock()
		defer mutex.Unlock()
		for _, problem := range problems {
			t.Error(problem)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return &tab{t, ctx}
}

// problemIn describes a browser event that should fail the test, and returns "" for any other.
func problemIn(event any) string {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		return (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error()
	case *runtime.EventConsoleAPICalled:
		return fmt.Sprint("console.", e.Type)
	case *log.EventEntryAdded:
		return e.Entry.Text
	case *page.EventJavascriptDialogOpening:
		return "a dialog opened"
	case *network.EventRequestWillBeSent:
		if e.Type != network.ResourceTypeDocument || !strings.HasPrefix(e.Request.URL, "file:") {
			return "it asked for " + e.Request.URL
		}
	}
	return ""
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	run(b, chromedp.Steps(actions...))
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// call sends one command of the DevTools protocol.
func call[P, R any](b *tab, command cdp.Command[P, R], params P) {
	b.Helper()
	if _, err := chromedp.Call(b.ctx, command, params); err != nil {
		b.Fatal(err)
	}
}

// open returns once the page is drawn. Every shape in it must have real coordinates.
func (b *tab) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate("file://"+path), chromedp.WaitReady(chromedp.CSS("nav a")))
	b.require(`!/NaN|undefined|Infinity|\[object/.test(document.querySelector("main").innerHTML)`)
}

// value evaluates a script that gives a string, or a promise of one.
func (b *tab) value(script string) string {
	b.Helper()
	return run(b, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
}

// require waits until a script gives true.
func (b *tab) require(script string) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 30*time.Second)
	defer cancel()
	if err := lab.Eventually(ctx,
		func(context.Context) error { return lab.Lacks(b.value("String(Boolean("+script+"))"), "true") }); err != nil {
		b.Fatalf("this is not so: %s", script)
	}
}

// texts returns the text of each element that a selector matches.
func (b *tab) texts(selector string) []string {
	b.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf("Array.from(document.querySelectorAll(%q), e => e.textContent)", selector)))
}

// shows requires each of the parts in the text of the elements that a selector matches.
func (b *tab) shows(selector string, parts ...string) {
	b.Helper()
	if err := lab.Lacks(strings.Join(b.texts(selector), "\n"), parts...); err != nil {
		b.Errorf("%s: %v", selector, err)
	}
}

// press types keys into an element.
func (b *tab) press(selector, keys string) {
	b.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}
