// Reprise runs the stock worker, and operates every worker over the control topic.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/reprise/reprise/internal/demo"
	"github.com/reprise/reprise/internal/stores"
	"github.com/reprise/reprise/worker"
)

// version is set at link time.
var version = "devel"

func main() {
	switch append(os.Args, "")[1] {
	case "run":
		worker.Main(stores.Open)
	case "demo":
		if err := demo.Run(context.Background(), os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case "version":
		fmt.Println("reprise", version)
	default:
		fmt.Fprintln(os.Stderr, "usage: reprise run | demo | version")
		os.Exit(2)
	}
}
