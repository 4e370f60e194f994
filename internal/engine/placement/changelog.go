package placement

// changeLog lists the nodes whose pods, size or status have changed. A cache that has
// an entry for every node uses it to update only the entries that are out of date.
type changeLog struct {
	// nodes is in order of time, and may have repeats.
	nodes []NodeID
	// resets counts the times that the log has been emptied.
	resets int
}

// logPosition is how far a cache has read a changeLog. The zero value has read nothing.
type logPosition struct {
	started      bool
	resets, next int
}

// entriesPerNode bounds the length of the log. Reading more than that would cost more than filling a cache again.
const entriesPerNode = 4

func (l *changeLog) add(n NodeID, nodeCount int) {
	if len(l.nodes) >= entriesPerNode*nodeCount {
		l.reset()
	}
	l.nodes = append(l.nodes, n)
}

// reset empties the log, which makes every cache fill itself again.
func (l *changeLog) reset() {
	l.nodes = l.nodes[:0]
	l.resets++
}

// readSince returns the nodes that have changed since a position, and moves the position to the end.
// Complete is false if the log no longer goes back that far, so that any node may have changed.
func (l *changeLog) readSince(position *logPosition) (changed []NodeID, complete bool) {
	complete = position.started && position.resets == l.resets
	if complete {
		changed = l.nodes[position.next:]
	}
	*position = logPosition{started: true, resets: l.resets, next: len(l.nodes)}
	return changed, complete
}
