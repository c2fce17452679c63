// Repeatedly grows goroutine stacks, which the runtime copies while on its system stack.
package main

//go:noinline
func recurseToDepth(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurseToDepth(depth-1) + 1
}

func main() {
	done := make(chan int)
	for i := 0; i < 100; i++ {
		go func() { done <- recurseToDepth(20000) }()
		<-done
	}
}
