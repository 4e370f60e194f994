// Package interrupt lets work that has files to clean up stop in an orderly way on Ctrl-C.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Context returns a context that is cancelled by SIGINT or SIGTERM.
// Until stop is called, those signals no longer end the process.
func Context(parent context.Context) (ctx context.Context, stop context.CancelFunc) {
	return signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
}
