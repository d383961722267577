// Calls a GPU runtime from goroutines whose stacks grow, move and are scanned meanwhile.
package main

// #cgo LDFLAGS: -lmanaged
// void use_gpu(void);
import "C"

import (
	"fmt"
	"runtime"
	"sync"
)

func descend(depth int) int {
	if depth == 0 {
		C.use_gpu()
		return 0
	}
	return descend(depth-1) + 1
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 16; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for lap := 0; lap < 25; lap++ {
				descend(lap * 200)
				runtime.GC()
			}
		}()
	}
	group.Wait()
	fmt.Println("ok")
}
