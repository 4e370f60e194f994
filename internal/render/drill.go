package render

import (
	"embed"
	"errors"
	"io/fs"
)

// drillFiles try each guardrail on pods of their own, so what they should show is the same on any cluster.
//
//go:embed drill
var drillFiles embed.FS

func (f *folder) drill() {
	paths, err := fs.Glob(drillFiles, "drill/*")
	for _, path := range paths {
		content, readErr := drillFiles.ReadFile(path)
		f.files[path], err = content, errors.Join(err, readErr)
	}
	f.err = errors.Join(f.err, err)
}
