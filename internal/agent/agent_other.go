//go:build !linux

package agent

import (
	"context"
	"errors"
)

// Run returns an error, because the agent needs Linux cgroups.
func Run(context.Context, Options) error { return errors.New("the agent runs only on Linux") }
