package agent

import (
	"context"
)

// mailbox is a channel that keeps only the latest value, so that a slow reader never blocks the writer. It must have
// only one writer.
type mailbox[T any] chan T

func newMailbox[T any]() mailbox[T] { return make(mailbox[T], 1) }

func (m mailbox[T]) put(value T) {
	select {
	case <-m:
	default:
	}
	m <- value
}

// each calls do with each value, until the context ends.
func (m mailbox[T]) each(ctx context.Context, do func(T)) {
	for {
		select {
		case <-ctx.Done():
			return
		case value := <-m:
			do(value)
		}
	}
}
