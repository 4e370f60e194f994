// Skipped says which tests cannot run on this machine, and why. The tests themselves skip in silence.
package main

import (
	"fmt"
	"strings"

	"plimsoll.dev/plimsoll/test/lab"
)

func main() {
	var skipped []string
	for _, program := range lab.Programs() {
		if _, err := lab.Find(program); err != nil {
			skipped = append(skipped, fmt.Sprintf("the tests that need %s: %v", program, err))
		}
	}
	if err := lab.CanBoot(); err != nil {
		skipped = append(skipped, "all tests on the real node: "+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if err := lab.CanIsolate(); err != nil {
		skipped = append(skipped, "all tests with Karpenter: "+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if len(skipped) == 0 {
		fmt.Println("No test was skipped for lack of a program or of the real node.")
		return
	}
	fmt.Println("SKIPPED:")
	for _, tests := range skipped {
		fmt.Println("  -", tests)
	}
}
