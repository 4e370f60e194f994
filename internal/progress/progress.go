// Package progress keeps one line on a terminal that says what a long command is doing.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/briandowns/spinner"
)

const (
	// firstDelay keeps quick commands from showing the line at all.
	firstDelay      = time.Second
	refreshInterval = time.Second / 4
)

// Line shows the elapsed time and the current stage. A nil Line shows nothing.
type Line struct {
	terminal *os.File
	width    int
	began    time.Time
	// The spinner's goroutine reads stage and historyPercent. The percentage is
	// negative unless a usage history is being read.
	stage          atomic.Value
	historyPercent atomic.Int32

	// mu guards the fields below, and is held while other output is written.
	mu sync.Mutex
	// timer shows the line. Spinner is nil while the line is hidden.
	timer   *time.Timer
	spinner *spinner.Spinner
	stopped bool
}

// Start returns a line that appears after a second, on a terminal that is width columns wide.
func Start(terminal *os.File, width int) *Line {
	l := &Line{terminal: terminal, width: width, began: time.Now()}
	l.SetStage("")
	l.timer = time.AfterFunc(firstDelay, l.show)
	return l
}

// SetStage names the work that begins now, such as "Measuring usage".
func (l *Line) SetStage(stage string) {
	if l == nil {
		return
	}
	l.stage.Store(stage)
	l.historyPercent.Store(-1)
}

// Stop erases the line for good.
func (l *Line) Stop() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.timer.Stop()
	l.hide()
}

// show starts a new spinner each time, because one that is restarted can miss its own stop signal.
func (l *Line) show() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped || l.spinner != nil {
		return
	}
	// The cursor stays visible, because Ctrl-C may end the process before the cursor could be restored.
	l.spinner = spinner.New([]string{""}, refreshInterval, spinner.WithWriterFile(l.terminal), spinner.WithHiddenCursor(false))
	l.spinner.PreUpdate = func(s *spinner.Spinner) { s.Prefix = l.text() }
	l.spinner.Start()
}

// hide erases the line. The caller must hold mu.
func (l *Line) hide() {
	if l.spinner != nil {
		l.spinner.Stop()
		l.spinner = nil
	}
}

// text returns the line, cut so that it does not wrap.
func (l *Line) text() string {
	text := fmt.Sprintf("%s %s", time.Since(l.began).Truncate(time.Second), l.stage.Load())
	if percent := l.historyPercent.Load(); percent >= 0 {
		text += fmt.Sprintf(": %d%% through the history", percent)
	}
	return text[:min(len(text), max(1, l.width-1))]
}

// Wrap returns a writer that erases the line before each write to w, so that the two never mix on the screen.
func (l *Line) Wrap(w io.Writer) io.Writer { return erasingWriter{w, l} }

type erasingWriter struct {
	io.Writer
	line *Line
}

func (w erasingWriter) Write(text []byte) (int, error) {
	w.line.mu.Lock()
	defer w.line.mu.Unlock()
	if w.line.spinner != nil {
		w.line.hide()
		defer w.line.timer.Reset(refreshInterval)
	}
	return w.Writer.Write(text)
}
