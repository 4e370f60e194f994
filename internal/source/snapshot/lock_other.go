//go:build !unix

package snapshot

import "os"

// lock does nothing here, so only the user keeps a second writer out.
func lock(*os.File) error { return nil }
