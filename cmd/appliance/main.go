// Command appliance is a whole Kubernetes cluster in one binary.
package main

import (
	"os"

	"appliance/pkg/cli"
)

func main() { os.Exit(cli.Run(os.Args)) }
