// Allocates in a goroutine, so that the runtime keeps moving to its system stack.
package main

import (
	"fmt"
	"time"
)

//go:noinline
func allocateMaps(done chan<- int) {
	total := 0
	for start := time.Now(); time.Since(start) < time.Second; {
		texts := map[string][]byte{}
		for i := 0; i < 5000; i++ {
			texts[fmt.Sprint(i)] = make([]byte, i)
		}
		total += len(texts)
	}
	done <- total
}

func main() {
	done := make(chan int)
	go allocateMaps(done)
	fmt.Println(<-done)
}
