package autosize

import (
	"fmt"
	"maps"
)

// Restore returns the changes that give running pods their declared sizes again. A pod keeps a value that cannot be
// changed in place until it is replaced, and is listed as stuck.
func Restore(pods []*Pod, minor int) (actions Actions) {
	for _, p := range pods {
		if !p.Controlled() || !p.Live() {
			continue
		}
		declared := newRecord(p.Shape).declaredSizes()
		sizes := InPlace(p.Shape, p.Spec, declared, minor)
		resize := Resize{Pod: p, Release: maps.Equal(sizes, declared)}
		if !maps.Equal(sizes, p.Spec) {
			resize.Sizes = sizes
		}
		if resize.Release || resize.Sizes != nil {
			actions.Resizes = append(actions.Resizes, resize)
		}
		if !resize.Release {
			actions.Stuck = append(actions.Stuck, fmt.Sprintf("Pod %s has a size that can only change with a restart. Replace it to restore it.", p.Name))
		}
	}
	return actions
}
